#include "spin.h"

template <class Body> static inline void call(Body body)
{
    body();
}

int main()
{
    call([] {
        SPIN(80); // light
    });
    call([] {
        SPIN(200); // heavy
    });
}
