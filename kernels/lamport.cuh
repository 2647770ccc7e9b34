// The Lamport protocol: data is its own flag. docs/protocols.md argues why it is safe.
//
// In each call every rank must hear from every peer, and receive every cell sent.
#pragma once

#include "cells.cuh"
#include "rota.cuh"

#include <initializer_list>

// A kernel holds its work twice, because fetching code is much of a small call's time. The quick
// version is short, and on meeting anything rare, its whole warp leaves it for good. The careful
// one then does that cell again, less the sends already made.
struct Careful {
    static constexpr bool kIsQuick = false;
    uint32_t stages_sent;
};

template <typename Resume>
struct Quick {
    static constexpr bool kIsQuick = true;
    Resume resume; // Takes a Careful, and runs the rest of the thread's work.
};

// One thread's exchanges of one cell with at most Width ranks. What a rank sends to itself stays in
// registers, except by multicast.
template <uint32_t Width, typename Mode>
class Lamport {
  public:
    static constexpr uint32_t kWidth = Width;
    static constexpr bool kIsQuick = Mode::kIsQuick;

    LAMPO_DEVICE Lamport(const lampo_peers &peers, const lampo_slots &slots, Places places,
                         Mode mode)
        : peers_(peers), slots_(slots), places_(places), mode_(mode),
          dead_(load_dead(own_header(peers))) {}

    // After the last exchange, so that the careful version finds all that has arrived.
    LAMPO_DEVICE void wipe() const {
        const Cell empty = filled_cell(kEmptyWord);
        LAMPO_UNROLL
        for (const Stage stage : {kFirstStage, kSecondStage}) {
            LAMPO_UNROLL
            for (uint32_t rank = 0; rank < Width; rank++)
                if (has_received_[stage])
                    write_cell_if(received_[stage] & 1U << rank, inbox(stage, rank), empty);
        }
    }

    LAMPO_DEVICE Cells<Width> all_gather(Cell cell, Stage stage = kFirstStage) {
        return receive(repeat(send_to_all(cell, stage)), stage, 0, slots_.audience);
    }

    // cells.of[r] goes to rank r. Those past the last rank must be zeros.
    LAMPO_DEVICE Cells<Width> all_to_all(Cells<Width> cells) {
        if (!is_ordinary(largest_word(cells), kFirstStage))
            visit_slowly(cells.of, slots_.others | self(), [&](uint32_t rank, Cell &cell) {
                if (rank == peers_.rank)
                    own_mark_ = mark_for(cell);
                cell = escaped(cell, kFirstStage, slots_.others & 1U << rank);
            });
        if (is_unsent(kFirstStage))
            store_at_peers(kFirstStage, slots_.others,
                           [&](uint32_t rank) { return cells.of[rank]; });
        return receive(cells, kFirstStage, 0, slots_.others);
    }

    // Gives the root every rank's cell, and the others nothing of use.
    LAMPO_DEVICE Cells<Width> gather(Cell cell, uint32_t root) {
        const uint32_t receivers = slots_.others & 1U << root;
        cell = prepared(cell, kFirstStage, receivers);
        if (is_unsent(kFirstStage))
            store_cell_if(receivers, outbox(kFirstStage) + uint64_t{root} * peers_.stride, cell);
        return receivers ? repeat(cell) : receive(repeat(cell), kFirstStage, 0, slots_.others);
    }

    // Off the root, `cell` must be zeros.
    LAMPO_DEVICE Cell broadcast(Cell cell, uint32_t root, Stage stage = kFirstStage) {
        const Cells<1> cells = {
            {peers_.rank == root ? send_to_all(cell, stage) : prepared(cell, stage, 0)}};
        return receive(cells, stage, root, has_rank(slots_.audience, root)).of[0];
    }

  private:
    LAMPO_DEVICE uint32_t self() const {
        return 1U << peers_.rank;
    }

    static LAMPO_DEVICE Cells<Width> repeat(Cell cell) {
        Cells<Width> cells;
        LAMPO_UNROLL
        for (Cell &copy : cells.of)
            copy = cell;
        return cells;
    }

    LAMPO_DEVICE char *inbox(Stage stage, uint32_t sender) const {
        return slots_.inbox + places_.at[stage] + sender * size_t{LAMPO_TILE_BYTES};
    }

    // In rank 0's workspace.
    LAMPO_DEVICE char *outbox(Stage stage) const {
        return slots_.outbox + places_.at[stage];
    }

    LAMPO_DEVICE char *mark_of(const char *slot, char *workspace) const {
        const uint32_t offset = slot - workspace;
        return workspace + (slots_.marks + offset / LAMPO_CELL_BYTES);
    }

    // A warp changes mode as one: a lane that left alone could wait to rejoin lanes whose peers
    // wait for its send.
    LAMPO_DEVICE void stay_quick_if(bool wanted, uint32_t stages_sent) const {
        if (warp_all(wanted))
            return;
        mode_.resume(Careful{stages_sent});
        stop_thread();
    }

    // Whether cells with this largest word can be sent as they are.
    LAMPO_DEVICE bool is_ordinary(int32_t largest, Stage stage) {
        const bool ordinary = largest < kEscapeWord && dead_ == 0;
        own_mark_ = 0;
        if constexpr (kIsQuick)
            stay_quick_if(ordinary, stage);
        return kIsQuick || ordinary;
    }

    LAMPO_DEVICE Cell escaped(Cell cell, Stage stage, uint32_t receivers) const {
        if (dead_)
            stop_dead(own_header(peers_));
        return escape(cell, mark_of(outbox(stage), peers_.base), peers_.stride, receivers);
    }

    // The cell as it travels.
    LAMPO_DEVICE Cell prepared(Cell cell, Stage stage, uint32_t receivers) {
        if (is_ordinary(largest_word(cell), stage))
            return cell;
        own_mark_ = mark_for(cell);
        return escaped(cell, stage, receivers);
    }

    // False if the quick version has made this send, whose cells may since have been wiped.
    LAMPO_DEVICE bool is_unsent(Stage stage) const {
        if constexpr (kIsQuick)
            return true;
        else
            return stage >= mode_.stages_sent;
    }

    template <typename CellFor>
    LAMPO_DEVICE void store_at_peers(Stage stage, uint32_t receivers, CellFor cell_for) const {
        char *slot = outbox(stage);
        LAMPO_UNROLL
        for (uint32_t rank = 0; rank < Width; rank++) {
            store_cell_if(receivers & 1U << rank, slot, cell_for(rank));
            slot = held(slot + peers_.stride);
        }
    }

    // Returns the cell as it travels.
    LAMPO_DEVICE Cell send_to_all(Cell cell, Stage stage) {
        cell = prepared(cell, stage, slots_.audience);
        if (!is_unsent(stage))
            return cell;
        // Set-up never gives two ranks a multicast address.
        if (Width > 2 && slots_.direct == 0)
            multicast_cell(slots_.multicast + places_.at[stage], cell);
        store_at_peers(stage, slots_.direct, [&](uint32_t) { return cell; });
        return cell;
    }

    template <uint32_t Count>
    static LAMPO_DEVICE int32_t poll(Cells<Count> &cells, const char *slot, uint32_t polled) {
        LAMPO_UNROLL
        for (uint32_t i = 0; i < Count; i++)
            load_cell_if(polled & 1U << i, slot + i * size_t{LAMPO_TILE_BYTES}, cells.of[i]);
        return largest_word(cells);
    }

    // cells.of[i] is for rank `first + i`, and so is bit i of `polled`. The cells that are not
    // polled are there already, as they travel.
    template <uint32_t Count>
    LAMPO_DEVICE Cells<Count> receive(Cells<Count> cells, Stage stage, uint32_t first,
                                      uint32_t polled) {
        received_[stage] = polled << first;
        has_received_[stage] = true;
        if constexpr (kIsQuick)
            receive_quickly(cells, stage, first, polled);
        else
            receive_carefully(cells, stage, first, polled);
        return cells;
    }

    template <uint32_t Count>
    LAMPO_DEVICE void receive_quickly(Cells<Count> &cells, Stage stage, uint32_t first,
                                      uint32_t polled) const {
        LAMPO_NO_UNROLL
        for (uint32_t polls = 1;; polls++) {
            const int32_t largest = poll(cells, inbox(stage, first), polled);
            if (warp_all(largest < kEscapeWord))
                return;
            stay_quick_if(largest != kEscapeWord && polls < kPollsPerCheck, stage + 1);
            yield_thread();
        }
    }

    template <uint32_t Count>
    LAMPO_DEVICE void receive_carefully(Cells<Count> &cells, Stage stage, uint32_t first,
                                        uint32_t polled) const {
        const auto missing = [&] { return first_missing(inbox(stage, 0), received_[stage]); };
        int32_t largest = 0;
        for (Patience patience; (largest = poll(cells, inbox(stage, first), polled)) == kEmptyWord;)
            if (patience.exhausted(peers_, missing))
                stop_dead(own_header(peers_));
        if (largest != kEscapeWord)
            return;
        visit_slowly(cells.of, polled | self() >> first, [&](uint32_t i, Cell &cell) {
            char *mark = mark_of(inbox(stage, first + i), peers_.own);
            cell = has_rank(polled, i) ? unescape(cell, mark, peers_, first + i)
                                       : restored(cell, own_mark_);
        });
    }

    const lampo_peers &peers_;
    const lampo_slots &slots_;
    Places places_;
    Mode mode_;
    uint32_t dead_;
    uint32_t own_mark_ = 0;     // Of the cell that this rank has kept for itself.
    uint32_t received_[2] = {}; // By stage, the ranks whose cells are to be wiped.
    bool has_received_[2] = {}; // Unlike those sets, mostly known when compiling.
};
