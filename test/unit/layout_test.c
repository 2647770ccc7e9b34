/* What must hold of a workspace and its grids at every rank count, grid limit and size limit. */
#include "route/grid.h"
#include "route/list.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void check_rings(const struct lampo_layout *layout, uint64_t limit, int ranks) {
    const struct lampo_rings *rings = &layout->rings;
    uint64_t chunks = lampo_divide_up(limit, (uint64_t)rings->channels * LAMPO_CHUNK_BYTES);
    assert_in_range(rings->channels, 1, LAMPO_MAX_CHANNELS);
    assert_true(rings->depth >= 8 && (rings->depth & (rings->depth - 1)) == 0);
    assert_true(rings->depth / chunks >= (limit <= 2 << 20 ? 7 : 1));
    assert_int_equal(layout->marks, rings->offset + (ranks - 1ULL) * rings->channels *
                                                        rings->depth * LAMPO_TILE_BYTES);
    /* Every route's every channel has a warp of its own. */
    uint32_t routes = 2 * ranks - 1;
    struct lampo_grid grid = lampo_grid_for_messages(layout, routes, limit);
    assert_in_range(grid.blocks, 1, layout->blocks);
    assert_true(grid.width % LAMPO_WARP == 0 && grid.width <= LAMPO_BLOCK_THREADS);
    assert_true(grid.blocks * grid.width >= rings->channels * routes * LAMPO_WARP);
}

static void check_slots(const struct lampo_layout *layout, uint64_t limit, int ranks) {
    struct lampo_rota *rotas = calloc(lampo_rota_count(layout), sizeof *rotas);
    uint64_t buffer_bytes = (uint64_t)layout->buffer_tiles * LAMPO_TILE_BYTES;
    uint64_t end = layout->slots;
    assert_true((uint64_t)layout->slot_tiles * ranks * LAMPO_TILE_BYTES >= limit);
    assert_true(end >= sizeof(struct lampo_header) + lampo_rota_count(layout) * sizeof *rotas);
    lampo_layout_rotas(layout, rotas);
    for (uint32_t tile = 0; tile < lampo_rota_count(layout); tile++) {
        bool deep = tile < layout->deep_tiles;
        uint64_t turns = deep ? 2 * lampo_layout_sharers(layout, tile) : 2;
        if (rotas[tile].turn != end || rotas[tile].first != end ||
            rotas[tile].end != end + turns * buffer_bytes)
            fail_msg("tile %u has the wrong buffers", tile);
        end += (turns + !deep) * buffer_bytes;
    }
    assert_int_equal(layout->rings.offset, end);
    assert_int_equal(layout->bytes, layout->marks + end / LAMPO_CELL_BYTES);
    free(rotas);
}

/* Every tile of every call has a warp, and room in its rota. */
static void check_list(const struct lampo_layout *layout, int ranks, unsigned *seed) {
    struct lampo_call calls[LAMPO_LISTED_CALLS + 1];
    struct lampo_call_list list;
    uint32_t most_bytes = 1U << rand_r(seed) % 21;
    lampo_list_clear(&list);
    for (struct lampo_call *call = calls; call <= &calls[LAMPO_LISTED_CALLS]; call++) {
        *call = (struct lampo_call){.count = 1 + rand_r(seed) % most_bytes};
        lampo_list_add(&list, layout, ranks, call, lampoPathOneShot);
    }
    uint32_t warps = 0;
    for (uint32_t tile = 0; warps < list.tiles; tile++) {
        uint32_t users = 0;
        for (uint32_t i = 0; i < list.count; i++)
            users += list.calls[i]->count > (size_t)tile * LAMPO_TILE_BYTES;
        assert_in_range(users, 1,
                        tile < layout->deep_tiles ? lampo_layout_sharers(layout, tile) : 0);
        warps += users;
    }
    if (warps == 0)
        return;
    struct lampo_grid grid = lampo_grid_for_cells(layout, warps * LAMPO_WARP);
    assert_true(grid.blocks * grid.width >= warps * LAMPO_WARP);
}

static void test_regions_hold_their_limits_and_never_wrap(void **state) {
    (void)state;
    unsigned seed = 1;
    for (int trial = 0; trial < 5000; trial++) {
        int ranks = 2 + rand_r(&seed) % (LAMPO_MAX_RANKS - 1);
        int blocks = 1 + rand_r(&seed) % LAMPO_MAX_BLOCKS;
        uint64_t most = 1ULL << rand_r(&seed) % 27;
        uint64_t limit = most - rand_r(&seed) % 2 * (rand_r(&seed) % most);
        struct lampo_route_settings settings = {0};
        settings.limit[LAMPO_LIMIT_ALL_REDUCE] = settings.limit[LAMPO_LIMIT_MESSAGE] = limit;
        struct lampo_layout layout = lampo_layout_plan(&settings, ranks, blocks);
        check_slots(&layout, limit, ranks);
        check_rings(&layout, limit, ranks);
        check_list(&layout, ranks, &seed);
    }
}

static void test_the_default_workspace_fits_32_mib_with_any_grid(void **state) {
    (void)state;
    for (int ranks = 2; ranks <= LAMPO_MAX_RANKS; ranks++) {
        struct lampo_settings settings;
        lampo_settings_read(&settings, ranks);
        for (int blocks = 1; blocks <= LAMPO_MAX_BLOCKS; blocks++)
            assert_in_range(lampo_layout_plan(&settings.route, ranks, blocks).bytes, 1, 32 << 20);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_regions_hold_their_limits_and_never_wrap),
        cmocka_unit_test(test_the_default_workspace_fits_32_mib_with_any_grid),
    };
    clearenv();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
