/* Spells a list of types as parameters, as arguments, or as fields. They are numbered from the last. */
#pragma once

/* EACH(F, (int, char)) gives F(int, 2) F(char, 1). */
#define EACH(F, types) EACH_OF(F, UNWRAP types)
#define UNWRAP(...) __VA_ARGS__
#define EACH_OF(F, ...) __VA_OPT__(PICK(__VA_ARGS__, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1)(F, __VA_ARGS__))
#define PICK(a, b, c, d, e, f, g, h, i, j, count, ...) EACH_##count
#define EACH_1(F, type) F(type, 1)
#define EACH_2(F, type, ...) F(type, 2) EACH_1(F, __VA_ARGS__)
#define EACH_3(F, type, ...) F(type, 3) EACH_2(F, __VA_ARGS__)
#define EACH_4(F, type, ...) F(type, 4) EACH_3(F, __VA_ARGS__)
#define EACH_5(F, type, ...) F(type, 5) EACH_4(F, __VA_ARGS__)
#define EACH_6(F, type, ...) F(type, 6) EACH_5(F, __VA_ARGS__)
#define EACH_7(F, type, ...) F(type, 7) EACH_6(F, __VA_ARGS__)
#define EACH_8(F, type, ...) F(type, 8) EACH_7(F, __VA_ARGS__)
#define EACH_9(F, type, ...) F(type, 9) EACH_8(F, __VA_ARGS__)
#define EACH_10(F, type, ...) F(type, 10) EACH_9(F, __VA_ARGS__)

#define AS_FIELD(type, number) type argument_##number;
#define AS_PARAMETER(type, number) , type argument_##number
#define AS_ARGUMENT(type, number) , argument_##number
#define WITHOUT_COMMA(...) WITHOUT_FIRST(__VA_ARGS__)
#define WITHOUT_FIRST(first, ...) __VA_ARGS__
#define PARAMETERS(types) WITHOUT_COMMA(EACH(AS_PARAMETER, types))
#define ARGUMENTS(types) WITHOUT_COMMA(EACH(AS_ARGUMENT, types))
