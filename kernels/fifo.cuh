// LL128 FIFOs with credits. docs/protocols.md argues why they are safe.
//
// A message is cut into chunks of four lines, and chunk i takes channel i % channels. One warp owns
// each end of a channel. The last 8 bytes of every line hold the chunk's number in its channel.
#pragma once

#include "buffers.cuh"
#include "patience.cuh"

constexpr uint32_t kLineLanes = 8;

LAMPO_DEVICE bool is_flag_lane() {
    return warp_lane() % kLineLanes == kLineLanes - 1;
}

// A warp's share of a launch.
struct Track {
    LAMPO_DEVICE Track(const lampo_peers &peers, const lampo_rings &rings, uint32_t routes)
        : peers(peers), rings(rings), route(grid_column() / LAMPO_WARP % routes),
          channel(grid_column() / LAMPO_WARP / routes) {
        if (channel >= rings.channels)
            stop_thread();
    }

    const lampo_peers &peers;
    const lampo_rings &rings;
    uint32_t route;
    uint32_t channel;
};

// Up to Size consecutive chunks of one channel, which a warp keeps in flight together. Each lane
// holds two words of each; in a line's last lane the second is the flag. The two ends of a channel
// may differ in Size, since a ring holds two of the largest batch.
template <uint32_t Size>
class Batch {
  public:
    // A warp's first.
    LAMPO_DEVICE Batch(const Track &track, uint32_t message_bytes)
        : start_(track.channel * LAMPO_CHUNK_BYTES),
          stride_(track.rings.channels * LAMPO_CHUNK_BYTES), end_(message_bytes) {}

    LAMPO_DEVICE bool is_empty() const {
        return start_ >= end_;
    }
    LAMPO_DEVICE void advance() {
        start_ += Size * stride_;
    }
    LAMPO_DEVICE bool has(uint32_t chunk) const {
        return chunk == 0 || start_ + chunk * stride_ < end_;
    }

    LAMPO_DEVICE uint32_t size() const {
        uint32_t count = 0;
        LAMPO_UNROLL
        for (uint32_t chunk = 0; chunk < Size; chunk++)
            count += has(chunk);
        return count;
    }

    // A Data has grain() and at(offset), like a Buffer.
    template <typename Data>
    LAMPO_DEVICE void read(const Data &data) {
        read_units(words, data.grain(), [&](uint32_t word) { return data.at(offset(word)); });
    }

    template <typename Data>
    LAMPO_DEVICE void write(const Data &data) {
        write_units(words, data.grain(), [&](uint32_t word) { return data.at(offset(word)); });
    }

    uint64_t words[2 * Size];

  private:
    // The lanes' first words come first in a chunk, then their second: both accesses coalesce.
    LAMPO_DEVICE uint32_t offset(uint32_t word) const {
        const uint32_t first = start_ + word / 2 * stride_ + warp_lane() * 8;
        if (word % 2 == 0)
            return first;
        return is_flag_lane() ? kNowhere : first + (LAMPO_WARP - warp_lane() / kLineLanes) * 8;
    }

    uint32_t start_;
    uint32_t stride_;
    uint32_t end_;
};

struct LineCell {
    uint64_t first;
    uint64_t second;
};

// A warp's channel from `sender` to `receiver`, one of which is this rank.
class Channel {
  protected:
    LAMPO_DEVICE Channel(const Track &track, uint32_t sender, uint32_t receiver)
        : track_(track), header_(own_header(track.peers)),
          peer_(sender + receiver - track.peers.rank),
          counters_(&header_->counters[peer_][track.channel]) {
        const uint32_t ring =
            track.channel * (track.peers.ranks - 1) + sender - (sender > receiver);
        const uint32_t offset = track.rings.offset + ring * track.rings.depth * LAMPO_TILE_BYTES +
                                warp_lane() * LAMPO_CELL_BYTES;
        lines_ = workspace_of(track.peers, receiver) + offset;
    }

    LAMPO_DEVICE char *line(uint64_t number) const {
        const uint32_t offset = (uint32_t(number) & (track_.rings.depth - 1)) * LAMPO_TILE_BYTES;
        return lines_ + offset;
    }

    // A warp gives up as one: some lanes alone would store a line with a flag and no data.
    LAMPO_DEVICE void keep_waiting(Patience &patience, bool dead) const {
        if (!warp_all(!dead && !patience.exhausted(track_.peers, [&] { return peer_; })))
            stop_dead(header_);
    }

    const Track &track_;
    lampo_header *header_;
    uint32_t peer_;
    lampo_counters *counters_;
    char *lines_;
};

template <uint32_t BatchSize>
class Sender : Channel {
  public:
    LAMPO_DEVICE Sender(const Track &track, uint32_t peer)
        : Channel(track, track.peers.rank, peer) {}

    template <typename Data>
    LAMPO_DEVICE void send(const Data &data, uint32_t bytes) const {
        LAMPO_NO_UNROLL
        for (Batch<BatchSize> batch(track_, bytes); !batch.is_empty(); batch.advance())
            send_batch(data, batch);
    }

  private:
    // The state is loaded afresh for each batch, beside the data, where it costs no time.
    template <typename Data>
    LAMPO_DEVICE void send_batch(const Data &data, Batch<BatchSize> &batch) const {
        await_previous_kernel();
        const uint64_t sent = load_u64(&counters_->sent);
        uint64_t credit = load_u64(&counters_->credit);
        const uint32_t dead = load_dead(header_);
        batch.read(data);
        const uint64_t end = sent + batch.size();
        for (Patience patience; !warp_all(end - credit <= track_.rings.depth && dead == 0);) {
            keep_waiting(patience, dead);
            credit = load_u64(&counters_->credit);
        }
        LAMPO_UNROLL
        for (uint32_t chunk = 0; chunk < BatchSize; chunk++) {
            const uint64_t *words = &batch.words[2 * chunk];
            const LineCell cell = {words[0], is_flag_lane() ? sent + chunk : words[1]};
            if (batch.has(chunk))
                store_line(line(sent + chunk), bits_as<Cell>(cell));
        }
        // Every lane stores it, so that each finds its own store in the next batch.
        store_u64(&counters_->sent, end);
    }
};

template <uint32_t BatchSize>
class Receiver : Channel {
  public:
    LAMPO_DEVICE Receiver(const Track &track, uint32_t peer)
        : Channel(track, peer, track.peers.rank),
          credit_(&header_of(track.peers, peer)->counters[track.peers.rank][track.channel].credit) {
        await_previous_kernel();
        received_ = load_u64(&counters_->received);
        if (!warp_all(load_dead(header_) == 0))
            stop_dead(header_);
    }

    template <typename Data>
    LAMPO_DEVICE void receive(const Data &data, uint32_t bytes) {
        LAMPO_NO_UNROLL
        for (Batch<BatchSize> batch(track_, bytes); !batch.is_empty(); batch.advance()) {
            for (Patience patience; !poll(batch);)
                keep_waiting(patience, false);
            batch.write(data);
            received_ += batch.size();
            // The vote in poll has seen every lane's loads, so the sender may now overwrite them.
            if (warp_lane() == 0) {
                store_u64(credit_, received_);
                store_u64(&counters_->received, received_);
            }
        }
    }

  private:
    // Chunks past the message's end repeat the first, which keeps the loads free of branches.
    LAMPO_DEVICE bool poll(Batch<BatchSize> &batch) const {
        const auto number = [&](uint32_t chunk) {
            return received_ + (batch.has(chunk) ? chunk : 0);
        };
        LAMPO_UNROLL
        for (uint32_t chunk = 0; chunk < BatchSize; chunk++) {
            const auto cell = bits_as<LineCell>(load_line(line(number(chunk))));
            batch.words[2 * chunk] = cell.first;
            batch.words[2 * chunk + 1] = cell.second;
        }
        bool arrived = true;
        LAMPO_UNROLL
        for (uint32_t chunk = 0; chunk < BatchSize; chunk++)
            arrived &= batch.words[2 * chunk + 1] == number(chunk);
        return warp_all(arrived || !is_flag_lane());
    }

    uint64_t *credit_;
    uint64_t received_;
};

// A rank's message to itself, shared among warps like any other.
template <uint32_t BatchSize, typename Data>
LAMPO_DEVICE void copy_locally(const Track &track, const Data &from, const Data &to,
                               uint32_t bytes) {
    LAMPO_NO_UNROLL
    for (Batch<BatchSize> batch(track, bytes); !batch.is_empty(); batch.advance()) {
        await_previous_kernel();
        batch.read(from);
        batch.write(to);
    }
}

// For messages longer than one chunk in each channel.
constexpr uint32_t kLongBatch = 4;
