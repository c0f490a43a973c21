// The same loop for Tracy, with a static name and a reader connected.
#include "test/bench/measure.h"

#include <common/TracyProtocol.hpp>
#include <tracy/Tracy.hpp>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

namespace
{
const int PORT = 8086;

// Tracy's best case: a reader that takes the stream and does nothing with it.
void discard_stream()
{
    sockaddr_in client = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}, {}};
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    while (connect(connection, reinterpret_cast<sockaddr *>(&client), sizeof client) != 0)
        usleep(10000);
    uint32_t version = tracy::ProtocolVersion;
    send(connection, tracy::HandshakeShibboleth, tracy::HandshakeShibbolethSize, 0);
    send(connection, &version, sizeof version, 0);
    static char bytes[1 << 20];
    while (recv(connection, bytes, sizeof bytes, 0) > 0)
        ;
}

void zone(long count)
{
    for (long index = 0; index < count; index++) {
        ZoneScopedN("zone");
        __asm__ volatile("");
    }
}
} // namespace

int main(int count, char **words)
{
    if (fork() == 0) {
        discard_stream();
        _exit(0);
    }
    while (!TracyIsConnected)
        usleep(10000);
    static const bench_case cases[] = {{"zone", zone}, {nullptr, nullptr}};
    return measure(cases, count, words);
}
