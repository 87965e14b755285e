//! The code that runs one instruction: for real, or as a trial on other values.

use std::sync::{Mutex, PoisonError};

use iced_x86::{
    Code, CpuidFeature, Encoder, IcedError, Instruction, InstructionInfoFactory, MemoryOperand,
    Mnemonic, OpKind, Register,
};
use rustc_hash::FxHashMap;

use super::instruction::{self, Control, Memory, Operand, Stepped};
use super::taint::Holder;
use super::trial::{MEMORY_SLOT, SLOTS};
use crate::access::{RED_ZONE, WIDEST};
use crate::code::copies::{self, Copied};
use crate::code::operand;
use crate::code::{self, trap};
use crate::ledger;
use crate::shadow::{self, Span};

const ROOM: usize = 256 << 10;
/// No instruction's stubs take more.
const MOST_BYTES: usize = 512;

#[derive(Default)]
struct Stubs {
    generation: usize,
    known: FxHashMap<usize, Option<&'static Stepped>>,
    /// Executable memory that is still free, by the 256 MiB of code that it is near.
    rooms: FxHashMap<usize, Span>,
}

/// It is taken only under the ledger's lock, so no `fork` finds it held.
static STUBS: Mutex<Option<Stubs>> = Mutex::new(None);

/// The instruction at `pc`, if it has been rewritten and can be followed.
pub fn prepared(pc: usize) -> Option<&'static Stepped> {
    ledger::with(|_| {
        let mut stubs = STUBS.lock().unwrap_or_else(PoisonError::into_inner);
        let Stubs { generation, known, rooms } = stubs.get_or_insert_default();
        if std::mem::replace(generation, copies::generation()) != *generation {
            known.clear();
        }
        *known.entry(pc).or_insert_with(|| {
            let (copied, room) = (copies::at(pc)?, rooms.entry(pc >> 28).or_default());
            if room.len() < MOST_BYTES {
                *room = new_room(pc)?;
            }
            Some(Box::leak(Box::new(prepare(copied, room)?)))
        })
    })?
}

fn new_room(pc: usize) -> Option<Span> {
    let room = code::room_near(&(pc..pc), ROOM)?;
    // SAFETY: it is new, and only gains a right.
    unsafe { code::protect(&room, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) }.ok()?;
    Some(room)
}

fn prepare(
    Copied { instruction: original, side, copy }: Copied,
    room: &mut Span,
) -> Option<Stepped> {
    let (moved, factory) = (instruction::as_move(&original), &mut InstructionInfoFactory::new());
    let (memory, operands) = (Memory::of(&moved, factory), instruction::operands(&moved, factory));
    let entry = write(room, |code| code.come_back(original.ip())).ok()?;
    let control = instruction::control(&original).unwrap_or_else(|| {
        let run = |code: &mut Writer| {
            code.add(Ok(original)).and_then(|()| code.come_back(original.next_ip()))
        };
        write(room, run).map_or(Control::Unknown, Control::Next)
    });
    let is_tried =
        matches!(control, Control::Next(_)) && can_be_tried(&moved, memory.is_some(), &operands);
    let trial = is_tried
        .then(|| write(room, |code| code.trial(moved, memory.is_some(), &operands)).ok())
        .flatten();
    let counts_vector_arguments = instruction::counts_vector_arguments(&original);
    Some(Stepped {
        original,
        side,
        copy,
        entry,
        control,
        memory,
        operands,
        trial,
        is_arithmetic: operand::is_arithmetic(&original),
        compares_lanes: operand::compares_lanes(&original),
        counts_vector_arguments,
    })
}

/// Whether it does nothing but compute from its operands, whatever their values.
fn can_be_tried(instruction: &Instruction, has_memory: bool, operands: &[Operand]) -> bool {
    use Mnemonic::*;
    let is_data = |operand: &Operand| match operand.holder {
        Holder::Register(register) => {
            register.is_gpr() && register != Register::RSP || register.is_zmm() || register.is_k()
        }
        Holder::Flags => true,
    };
    let reaches_memory =
        instruction.op_kinds().any(|kind| kind == OpKind::Memory) && instruction.mnemonic() != Lea;
    let has_effects = matches!(
        instruction.mnemonic(),
        Div | Idiv
            | Cpuid
            | Xgetbv
            | Rdtsc
            | Rdtscp
            | Rdrand
            | Rdseed
            | Rdpkru
            | Wrpkru
            | Ldmxcsr
            | Vldmxcsr
            | Xlatb
            | Maskmovdqu
            | Vmaskmovdqu
    ) || reaches_memory && matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc);
    let is_x87 = instruction.cpuid_features().iter().any(|feature| {
        matches!(feature, CpuidFeature::FPU | CpuidFeature::FPU287 | CpuidFeature::FPU387)
    });
    operands.len() < SLOTS
        && operands.iter().all(is_data)
        && reaches_memory == has_memory
        && !(has_effects
            || is_x87
            || instruction.is_string_instruction()
            || instruction.is_privileged()
            || instruction.is_ip_rel_memory_operand() && !has_memory)
}

/// Puts code at the start of `room`, and returns its address.
fn write(
    room: &mut Span,
    build: impl FnOnce(&mut Writer) -> Result<(), IcedError>,
) -> Result<usize, IcedError> {
    let mut writer = Writer { encoder: Encoder::new(64), ip: room.start as u64 };
    build(&mut writer)?;
    let (start, bytes) = (room.start, writer.encoder.take_buffer());
    room.start += bytes.len();
    // SAFETY: the room is the checker's own, and nothing leads to this part of it yet.
    unsafe { shadow::memory_mut(&(start..room.start)) }.copy_from_slice(&bytes);
    Ok(start)
}

struct Writer {
    encoder: Encoder,
    ip: u64,
}

impl Writer {
    fn add(&mut self, instruction: Result<Instruction, IcedError>) -> Result<(), IcedError> {
        self.ip += self.encoder.encode(&instruction?, self.ip)? as u64;
        Ok(())
    }

    /// Enters [`trap::stepped`] for the instruction at `pc`.
    fn come_back(&mut self, pc: u64) -> Result<(), IcedError> {
        /// The size of each of the two instructions that the two words follow.
        const SIZE: u64 = 6;
        let below = MemoryOperand::with_base_displ(Register::RSP, (-RED_ZONE).into());
        self.add(Instruction::with2(Code::Lea_r64_m, Register::RSP, below))?;
        let words = self.ip + 2 * SIZE;
        let word =
            |index: u64| MemoryOperand::with_base_displ(Register::RIP, (words + 8 * index) as i64);
        self.add(Instruction::with1(Code::Push_rm64, word(0)))?;
        self.add(Instruction::with1(Code::Jmp_rm64, word(1)))?;
        self.add(Ok(Instruction::with_declare_qword_2(pc, trap::stepped as *const () as u64)))
    }

    /// A function that takes each operand from its slot at `rdi`, and puts the results back.
    fn trial(
        &mut self,
        mut instruction: Instruction,
        has_memory: bool,
        operands: &[Operand],
    ) -> Result<(), IcedError> {
        // Any instruction can be encoded with these, and none has all of them as operands.
        let bases = [Register::RDI, Register::RSI, Register::RBP, Register::RBX, Register::RDX];
        let is_free =
            |base: &Register| operands.iter().all(|operand| operand.holder != Holder::of(*base));
        let base = bases.into_iter().find(is_free).unwrap_or(Register::RCX);
        let slot =
            |index: usize| MemoryOperand::with_base_displ_size(base, (index * WIDEST) as i64, 8);
        if has_memory {
            instruction.set_memory_base(base);
            instruction.set_memory_index(Register::None);
            instruction.set_memory_index_scale(1);
            instruction.set_memory_displ_size(8);
            instruction.set_memory_displacement64((MEMORY_SLOT * WIDEST) as u64);
        }
        self.add(Instruction::with2(Code::Mov_r64_rm64, base, Register::RDI))?;
        operands
            .iter()
            .enumerate()
            .try_for_each(|(index, operand)| self.load(operand.holder, slot(index)))?;
        self.add(Ok(instruction))?;
        let mut written = operands.iter().enumerate().filter(|(_, operand)| operand.written > 0);
        written.try_for_each(|(index, operand)| self.store(operand.holder, slot(index)))?;
        if is_x86_feature_detected!("avx") {
            self.add(Ok(Instruction::with(Code::VEX_Vzeroupper)))?;
        }
        self.add(Ok(Instruction::with(Code::Retnq)))
    }

    fn load(&mut self, holder: Holder, slot: MemoryOperand) -> Result<(), IcedError> {
        let Holder::Register(whole) = holder else {
            self.add(Instruction::with1(Code::Push_rm64, slot))?;
            return self.add(Ok(Instruction::with(Code::Popfq)));
        };
        let (register, [load, _]) = moves(whole);
        self.add(Instruction::with2(load, register, slot))
    }

    fn store(&mut self, holder: Holder, slot: MemoryOperand) -> Result<(), IcedError> {
        let Holder::Register(whole) = holder else {
            self.add(Ok(Instruction::with(Code::Pushfq)))?;
            return self.add(Instruction::with1(Code::Pop_rm64, slot));
        };
        let (register, [_, store]) = moves(whole);
        self.add(Instruction::with2(store, slot, register))
    }
}

/// As much of a register as this processor has, and the instructions that load and store that.
fn moves(whole: Register) -> (Register, [Code; 2]) {
    let number = whole.number() as u32;
    match whole {
        _ if whole.is_gpr() => (whole, [Code::Mov_r64_rm64, Code::Mov_rm64_r64]),
        _ if whole.is_k() => (whole, [Code::VEX_Kmovq_kr_km64, Code::VEX_Kmovq_m64_kr]),
        _ if is_x86_feature_detected!("avx512f") => {
            (whole, [Code::EVEX_Vmovups_zmm_k1z_zmmm512, Code::EVEX_Vmovups_zmmm512_k1z_zmm])
        }
        _ if is_x86_feature_detected!("avx") => (
            Register::YMM0 + number,
            [Code::VEX_Vmovups_ymm_ymmm256, Code::VEX_Vmovups_ymmm256_ymm],
        ),
        _ => (Register::XMM0 + number, [Code::Movups_xmm_xmmm128, Code::Movups_xmmm128_xmm]),
    }
}
