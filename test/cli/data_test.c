/* The benchmark's check of results must itself be able to fail. */
#include "cli/bench/operations.h"
#include "unit/captured.h"

enum { IMAGE_BYTES = 1 << 16 };

static uint8_t image[IMAGE_BYTES], expected[IMAGE_BYTES], earlier[IMAGE_BYTES];
static struct data data = {.image = image, .expected = expected};

static void numbers_have_their_known_bits(void **state) {
    (void)state;
    static const struct {
        ncclDataType_t type;
        double value;
        uint64_t bits;
    } known[] = {
        {ncclInt8, -3, 0xFD},        {ncclUint8, 200, 200},          {ncclInt64, -1, UINT64_MAX},
        {ncclFloat16, -1.5, 0xBE00}, {ncclFloat16, 0x1p-24, 1},      {ncclBfloat16, 3, 0x4040},
        {ncclFloat32, 0, 0},         {ncclFloat32, 10, 0x41200000},  {ncclFloat8e4m3, 448, 0x7E},
        {ncclFloat8e5m2, -2, 0xC0},  {ncclFloat64, 1, 1023ULL << 52}};
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        assert_int_equal(type_encode(&types[known[i].type], known[i].value), known[i].bits);
        assert_true(type_decode(&types[known[i].type], known[i].bits) == known[i].value);
    }
    assert_int_equal(type_encode(&types[ncclBfloat16], 511), 0x4400);
}

static uint64_t wrong_with(const uint8_t *found, size_t spoilt) {
    size_t first = 0;
    memcpy(image, found, data.place.end);
    if (spoilt)
        image[spoilt + types[data.point->type].size - 1] ^= 0x60;
    return data_count_wrong(&data, &first);
}

static void assert_faults_are_seen(struct point point) {
    size_t first = 0;
    point.operation->shape(&point);
    data_prepare(&data, &point, 1);
    assert_true(data_count_wrong(&data, &first) > 0); /* Nothing was written. */
    memcpy(earlier, expected, data.place.end);
    data_prepare(&data, &point, 2);
    assert_true(wrong_with(earlier, 0) > 0);
    assert_int_equal(wrong_with(expected, 0), 0);
    size_t past_output = data.place.recv + point.recv_count * types[point.type].size;
    assert_int_equal(wrong_with(expected, past_output), 1);
    assert_int_equal(wrong_with(expected, data.place.recv - types[point.type].size), 1);
    memcpy(image, expected, data.place.end);
    memset(image + data.place.recv, 0x6F, types[point.type].size);
    assert_int_equal(data_count_wrong(&data, &first), 1);
    assert_int_equal(first, data.place.recv);
}

static void missing_stale_stray_and_wrong_values_are_seen(void **state) {
    (void)state;
    for (const struct operation *op = operations; op < operations + OPERATIONS; op++)
        for (int type = 0; type < ncclNumTypes; type++)
            for (int reduction = 0; reduction < (op->reduces ? ncclNumOps : 1); reduction++)
                if (!op->on_rows || (types[type].size == 2 && reduction == ncclSum))
                    assert_faults_are_seen((struct point){op, .ranks = 3, .type = type,
                                                          .reduction = reduction, .bytes = 4000,
                                                          .tokens = 3, .hidden = 64, .grouped = 5});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_have_their_known_bits),
        cmocka_unit_test(missing_stale_stray_and_wrong_values_are_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
