/* An allocator that keeps a few freed blocks, because FSDP asks for the same sizes at every step, and a new
 * block costs page faults and a registration. */
#include "allocator.hpp"

#include "communicator.hpp"

#include <pthread.h>

#include <algorithm>
#include <vector>

namespace xylem
{
namespace
{

constexpr size_t most_spare_blocks = 8;
constexpr size_t most_spare_bytes = size_t{1} << 30;

struct Block {
    void *memory = nullptr;
    size_t bytes = 0;
    unsigned fork_depth = 0;
};

struct Spares {
    std::mutex mutex;
    std::vector<Block> blocks; /* the oldest first */
};

/* A forked child shares its parent's blocks, so it must not use them again. */
Spares &spares()
{
    static Spares *own = [] {
        pthread_atfork(nullptr, nullptr, [] { own = new Spares; });
        return new Spares;
    }();
    return *own;
}

Block take_block(size_t bytes)
{
    std::lock_guard<std::mutex> lock(spares().mutex);
    std::vector<Block> &blocks = spares().blocks;
    auto spare =
        std::find_if(blocks.begin(), blocks.end(), [&](Block block) { return block.bytes == bytes; });
    Block block{nullptr, bytes, fork_depth()};
    if (spare != blocks.end()) {
        block = *spare;
        blocks.erase(spare);
    } else {
        check(xylem_mem_alloc(bytes, &block.memory));
    }
    return block;
}

void return_block(void *context)
{
    std::unique_ptr<Block> block(static_cast<Block *>(context));
    if (block->fork_depth != fork_depth())
        return;
    std::lock_guard<std::mutex> lock(spares().mutex);
    std::vector<Block> &blocks = spares().blocks;
    blocks.push_back(*block);
    size_t kept = 0;
    for (const Block &spare : blocks)
        kept += spare.bytes;
    while (blocks.size() > most_spare_blocks || kept > most_spare_bytes) {
        kept -= blocks.front().bytes;
        xylem_mem_free(blocks.front().memory);
        blocks.erase(blocks.begin());
    }
}

class Allocator final : public c10::Allocator
{
  public:
    c10::DataPtr allocate(size_t bytes) override
    {
        if (bytes == 0)
            return {nullptr, c10::Device(c10::kCPU)};
        auto *block = new Block(take_block(bytes));
        return {block->memory, block, return_block, c10::Device(c10::kCPU)};
    }

    void copy_data(void *to, const void *from, size_t bytes) const override
    {
        default_copy_data(to, from, bytes);
    }
};

} // namespace

c10::Allocator &allocator()
{
    static auto *instance = new Allocator;
    return *instance;
}

} // namespace xylem
