//! AQL queues. The hardware has few, so the streams of a device share them.

use std::ptr::null;
use std::sync::atomic::{AtomicU32, Ordering};

use lighter_gpu::{Mutex, Result};
use lighter_os::settings;

use crate::api::*;
use crate::device::Hsa;
use crate::system::{System, on_queue_error};

const DEFAULT_QUEUES: u32 = 4;
const DEFAULT_PACKETS: u32 = 512;

/// Any packet, as the words that it is written in.
#[derive(Clone, Copy)]
pub struct Packet([u32; 16]);

impl Packet {
    /// Runs a kernel.
    pub fn dispatch(packet: hsa_kernel_dispatch_packet_t) -> Self {
        let header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH);
        // SAFETY: a packet is 64 bytes of integers, with no padding.
        Self(unsafe {
            std::mem::transmute::<hsa_kernel_dispatch_packet_t, [u32; 16]>(
                hsa_kernel_dispatch_packet_t { header, ..packet },
            )
        })
    }

    /// Holds up later packets until `signal` is signalled.
    pub fn wait_for(signal: Handle) -> Self {
        Self::barrier(0, signal, 0)
    }

    /// Signals `done` after all earlier packets.
    pub fn drain(done: Handle) -> Self {
        Self::barrier(1 << HSA_PACKET_HEADER_BARRIER, 0, done)
    }

    fn barrier(flags: u16, after: Handle, done: Handle) -> Self {
        let packet = hsa_barrier_and_packet_t {
            header: header(HSA_PACKET_TYPE_BARRIER_AND) | flags,
            dep_signal: [after, 0, 0, 0, 0],
            completion_signal: done,
            ..Default::default()
        };
        // SAFETY: a packet is 64 bytes of integers, with no padding.
        Self(unsafe { std::mem::transmute::<hsa_barrier_and_packet_t, [u32; 16]>(packet) })
    }
}

/// The copy engines and the host are outside the agent's caches, so both fences are system-wide.
fn header(kind: u32) -> u16 {
    let acquire = HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE;
    (kind | acquire | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE) as u16
}

/// A device's queues, made as streams need them and kept for ever.
#[derive(Default)]
pub struct Queues(Mutex<(Vec<&'static Queue>, usize)>);

impl Queues {
    /// The queue for a new stream: each in turn.
    pub fn next(&self, device: &Hsa) -> Result<&'static Queue> {
        let most = settings::number("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", 1..=64);
        let (queues, turn) = &mut *self.0.lock();
        let index = *turn % most.unwrap_or(DEFAULT_QUEUES) as usize;
        if index >= queues.len() {
            queues.push(Box::leak(Box::new(Queue::new(device)?)));
        }
        *turn += 1;
        Ok(queues[index.min(queues.len() - 1)])
    }
}

pub struct Queue {
    system: &'static System,
    raw: &'static hsa_queue_t,
    /// Keeps the values that ring the doorbell in order.
    writing: Mutex<()>,
}

impl Queue {
    fn new(device: &Hsa) -> Result<Self> {
        let (system, [least, most]) = (device.system, device.properties.queue_sizes);
        let wanted = settings::number("LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE", 2..=1 << 24);
        let size = wanted.unwrap_or(DEFAULT_PACKETS).next_power_of_two().max(least).min(most);
        let (kind, unknown, mut raw) = (HSA_QUEUE_TYPE_MULTI, u32::MAX, null());
        // SAFETY: the size is a power of two within the agent's limits. Neither the system nor the
        // queue is ever destroyed, and the queue's public fields never change.
        unsafe {
            let (agent, data) = (device.agent, system.data());
            system.api.hsa_queue_create(
                agent,
                size,
                kind,
                on_queue_error,
                data,
                unknown,
                unknown,
                &mut raw,
            )?;
            Ok(Self { system, raw: &*raw, writing: Mutex::new(()) })
        }
    }

    /// The address of its `hsa_queue_t`.
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self.raw).expose_provenance()
    }

    /// Adds one or two packets, with no other between them.
    pub fn submit(&self, packets: &[Packet]) -> Result {
        let (atomics, size, count) =
            (&self.system.atomics, self.raw.size.into(), packets.len() as u64);
        self.system.alive()?;
        let _writing = self.writing.lock();
        // SAFETY: the queue is alive. A slot is ours from when its index is reserved and the read
        // index has passed its last use, until its first word is stored.
        unsafe {
            let first = (atomics.add_write_index)(self.raw, count);
            while first + count - (atomics.load_read_index)(self.raw) > size {
                self.system.alive()?;
                std::thread::yield_now();
            }
            let slots = std::ptr::with_exposed_provenance_mut::<[u32; 16]>(self.raw.base_address);
            for (index, Packet(words)) in (first..).zip(packets) {
                let slot = slots.add((index % size) as usize).cast::<u32>();
                slot.add(1).copy_from_nonoverlapping(words[1..].as_ptr(), words.len() - 1);
                AtomicU32::from_ptr(slot).store(words[0], Ordering::Release);
            }
            (atomics.store)(self.raw.doorbell_signal, (first + count - 1) as i64);
        }
        Ok(())
    }
}
