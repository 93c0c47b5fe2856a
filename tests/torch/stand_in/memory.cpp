/* The stand-in device's allocator and hooks. As CUDA's does, the allocator reuses a freed block at once on
 * the stream that it was made for. It poisons the block then, so that a use after the free shows. */
#include "device.hpp"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <list>
#include <mutex>
#include <set>

namespace stand_in
{
namespace
{

constexpr unsigned char poison = 0x5a;

struct Block {
    CUdeviceptr address = 0;
    size_t bytes = 0;
    CUstream stream = nullptr;
    std::set<CUstream> other_users;
    std::vector<CUevent> last_uses;
};

struct Cache final : c10::DeviceAllocator {
    std::mutex mutex;
    std::list<Block *> spares; /* the latest first */
    std::atomic<bool> has_allocated{false};

    static Cache &instance()
    {
        static auto *cache = new Cache;
        return *cache;
    }

    static void give_back(void *context)
    {
        auto *block = static_cast<Block *>(context);
        std::lock_guard<std::mutex> lock(instance().mutex);
        for (CUstream user : std::exchange(block->other_users, {})) {
            DRIVER(cuEventCreate(&block->last_uses.emplace_back(), 0));
            DRIVER(cuEventRecord(block->last_uses.back(), user));
        }
        instance().spares.push_front(block);
    }

    Block *take_spare(size_t bytes, CUstream stream)
    {
        auto is_reached = [](CUevent event) { return cuEventQuery(event) == CUDA_SUCCESS; };
        std::lock_guard<std::mutex> lock(mutex);
        auto spare = std::find_if(spares.begin(), spares.end(), [&](const Block *block) {
            return block->bytes == bytes && block->stream == stream &&
                   std::all_of(block->last_uses.begin(), block->last_uses.end(), is_reached);
        });
        if (spare == spares.end())
            return nullptr;
        Block *block = *spare;
        spares.erase(spare);
        for (CUevent event : std::exchange(block->last_uses, {}))
            DRIVER(cuEventDestroy(event));
        return block;
    }

    c10::DataPtr allocate(size_t bytes) override
    {
        if (bytes == 0)
            return {nullptr, only_device()};
        has_allocated = true;
        Block *block = take_spare(bytes, current_handle());
        if (block) {
            DRIVER(cuMemsetD8Async(block->address, poison, bytes, block->stream));
        } else {
            block = new Block{0, bytes, current_handle(), {}, {}};
            DRIVER(cuMemAlloc(&block->address, bytes));
        }
        return {reinterpret_cast<void *>(block->address), block, give_back, only_device()};
    }

    void copy_data(void *to, const void *from, size_t bytes) const override
    {
        DRIVER(cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes,
                             current_handle()));
    }

    void recordStream(const c10::DataPtr &memory, c10::Stream stream) override
    {
        auto *block = static_cast<Block *>(memory.get_context());
        std::lock_guard<std::mutex> lock(mutex);
        if (block && block->stream != handle_of(stream))
            block->other_users.insert(handle_of(stream));
    }

    bool initialized() override
    {
        return has_allocated;
    }
    void emptyCache(c10::MempoolId_t) override
    {
    }
    c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override
    {
        return {};
    }
    void resetAccumulatedStats(c10::DeviceIndex) override
    {
    }
    void resetPeakStats(c10::DeviceIndex) override
    {
    }
};

struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const override
    {
        return true;
    }
    bool isAvailable() const override
    {
        return true;
    }
    bool hasPrimaryContext(c10::DeviceIndex) const override
    {
        return Cache::instance().initialized();
    }

    c10::Allocator *getPinnedMemoryAllocator() const override
    {
        return c10::GetAllocator(c10::kCPU);
    }

    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override
    {
        c10::DataPtr memory = allocator().allocate(bytes);
        allocator().copy_data(memory.get(), storage.data(), std::min(bytes, storage.nbytes()));
        storage.set_data_ptr_noswap(std::move(memory));
        storage.set_nbytes(bytes);
    }
};

} // namespace

c10::Allocator &allocator()
{
    return Cache::instance();
}

void record_use(const c10::DataPtr &memory, c10::Stream stream)
{
    Cache::instance().recordStream(memory, stream);
}

extern "C" void stand_in_register_memory()
{
    c10::SetAllocator(c10::kPrivateUse1, &allocator());
    static auto *hooks = new Hooks;
    at::RegisterPrivateUse1HooksInterface(hooks);
}

} // namespace stand_in
