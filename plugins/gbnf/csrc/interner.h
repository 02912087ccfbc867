// Storage that gives equal arrays one id, so that equal parser states are found by comparing numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

namespace gbnf {

using u8 = uint8_t;
using u32 = uint32_t;
constexpr u32 NONE = UINT32_MAX;

template <class T> struct Span {
    const T *first = nullptr;
    size_t size = 0;

    Span() = default;
    Span(const T *first, size_t size) : first(first), size(size) {}
    Span(const std::vector<T> &values) : first(values.data()), size(values.size()) {}
    const T *begin() const { return first; }
    const T *end() const { return first + size; }
};

template <class T> void sort_unique(std::vector<T> &values) {
    std::sort(values.begin(), values.end());
    values.erase(std::unique(values.begin(), values.end()), values.end());
}

// What it hands out never moves.
template <class T> class Arena {
  public:
    T *allocate(size_t count) {
        if (used + count > capacity) {
            size_t size = std::max(count, std::clamp(total, SMALLEST, LARGEST));
            chunks.push_back(std::unique_ptr<T[]>(new T[size]));
            chunk = chunks.back().get();
            capacity = size;
            total += size;
            used = 0;
        }
        used += count;
        return chunk + (used - count);
    }

    void clear() {
        if (chunks.size() > 1) *this = Arena();
        used = 0;
    }

    size_t bytes() const { return total * sizeof(T); }

  private:
    static constexpr size_t SMALLEST = 2048 / sizeof(T), LARGEST = (256 << 10) / sizeof(T);
    std::vector<std::unique_ptr<T[]>> chunks;
    T *chunk = nullptr;
    size_t used = 0, capacity = 0, total = 0;
};

struct Nothing {};

// Ids count up from 0. Spans stay valid as it grows, but references to a `Note` do not.
template <class T, class Note = Nothing> class Interner {
    static_assert(std::has_unique_object_representations_v<T>, "values are compared as bytes");

  public:
    u32 intern(Span<T> values) {
        if (2 * entries.size() >= slots.size()) grow();
        u32 hash = static_cast<u32>(std::hash<std::string_view>()(as_bytes(values)));
        size_t index = hash & (slots.size() - 1);
        for (; slots[index].id != NONE; index = (index + 1) & (slots.size() - 1)) {
            const Slot &slot = slots[index];
            if (slot.hash == hash && as_bytes(entries[slot.id].values) == as_bytes(values)) return slot.id;
        }
        T *stored = arena.allocate(values.size);
        std::copy(values.begin(), values.end(), stored);
        entries.push_back({{stored, values.size}, {}});
        slots[index] = {hash, size() - 1};
        return size() - 1;
    }

    Span<T> operator[](u32 id) const { return entries[id].values; }
    Note &note(u32 id) { return entries[id].note; }
    u32 size() const { return static_cast<u32>(entries.size()); }

    void clear() {
        arena.clear();
        entries.clear();
        slots.assign(FEWEST_SLOTS, Slot());
    }

    size_t bytes() const {
        return arena.bytes() + entries.capacity() * sizeof(Entry) + slots.capacity() * sizeof(Slot);
    }

  private:
    static constexpr size_t FEWEST_SLOTS = 32;
    struct Entry {
        Span<T> values;
        Note note;
    };
    struct Slot {
        u32 hash = 0, id = NONE;
    };

    static std::string_view as_bytes(Span<T> values) {
        return {reinterpret_cast<const char *>(values.first), values.size * sizeof(T)};
    }

    void grow() {
        std::vector<Slot> larger(std::max(FEWEST_SLOTS, 2 * slots.size()));
        for (Slot slot : slots) {
            if (slot.id == NONE) continue;
            size_t index = slot.hash & (larger.size() - 1);
            while (larger[index].id != NONE) index = (index + 1) & (larger.size() - 1);
            larger[index] = slot;
        }
        slots.swap(larger);
    }

    Arena<T> arena;
    std::vector<Entry> entries;
    std::vector<Slot> slots;
};

} // namespace gbnf
