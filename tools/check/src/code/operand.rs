//! What an instruction does with its memory operand.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use crate::access::Use;

/// How many instructions after a load are searched for what becomes of it.
const LOOK_AHEAD: usize = 24;

/// The use and size of the operand of `code[0]`, if it has one that can be checked. What masked,
/// gathering and string instructions write is noticed by its value, as a library's writes are.
pub fn classify(
    code: &[Instruction],
    factory: &mut InstructionInfoFactory,
) -> Option<(Use, usize)> {
    let instruction = &code[0];
    let operand = memory_operand(instruction)?;
    let size = instruction.memory_size().size();
    let plain = |register: Register| {
        matches!(register, Register::None | Register::RIP) || register.is_gpr64()
    };
    let indexes_bits = matches!(
        instruction.mnemonic(),
        Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc
    );
    if !(1..=64).contains(&size)
        || ![instruction.memory_base(), instruction.memory_index()].into_iter().all(plain)
        || matches!(instruction.memory_segment(), Register::FS | Register::GS)
        || instruction.op_mask() != Register::None
        || instruction.mnemonic() == Mnemonic::Pop
        || indexes_bits
        || is_masked_move(instruction)
    {
        return None;
    }
    let what = match factory.info(instruction).op_access(operand) {
        OpAccess::Write => Use::Write,
        OpAccess::Read | OpAccess::ReadWrite | OpAccess::ReadCondWrite => {
            reading(code, size, factory)
        }
        _ => return None,
    };
    Some((what, size))
}

fn memory_operand(instruction: &Instruction) -> Option<u32> {
    (0..instruction.op_count()).find(|&at| instruction.op_kind(at) == OpKind::Memory)
}

fn reading(code: &[Instruction], size: usize, factory: &mut InstructionInfoFactory) -> Use {
    let load = &code[0];
    let straight = |at: &&Instruction| at.flow_control() == FlowControl::Next;
    let mut rest = code[1..].iter().take(LOOK_AHEAD).take_while(straight);
    let register = load.op0_register().full_register();
    let mut reads = |at: &&Instruction| {
        let used = factory.info(at).used_registers();
        used.iter().any(|used| {
            used.register().full_register() == register && used.access() != OpAccess::Write
        })
    };
    let user = if is_move(load) { rest.clone().find(&mut reads) } else { Some(load) };
    if size < 16 && !load.op0_register().is_vector_register() {
        let masks = user.is_some_and(|user| user.mnemonic() == Mnemonic::And);
        let sets_bits = load.op0_kind() == OpKind::Memory
            && matches!(load.mnemonic(), Mnemonic::And | Mnemonic::Or)
            && load.op1_kind() != OpKind::Register;
        let is_bit_field = sets_bits || masks && rest.any(|store| stores_back(load, store));
        return if is_bit_field { Use::Write } else { Use::Value };
    }
    // A copy between registers may come before the instruction that picks.
    let users: Vec<_> = rest.filter(reads).take(if is_move(load) { 3 } else { 0 }).collect();
    let picked = users.iter().take(2).copied().any(picks);
    match user {
        _ if size < 16 => Use::Value,
        _ if users.len() > 1 && users.iter().copied().any(takes_odd_lanes) => Use::Lanes,
        Some(user) if picked || picks(user) => Use::Pick,
        Some(user) if !is_move(user) => Use::Lanes,
        _ => Use::Copy,
    }
}

fn stores_back(load: &Instruction, store: &Instruction) -> bool {
    let place =
        |at: &Instruction| (at.memory_base(), at.memory_index(), at.memory_displacement64());
    store.mnemonic() == Mnemonic::Mov
        && store.op0_kind() == OpKind::Memory
        && place(store) == place(load)
}

fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Mov | Movzx
            | Movups
            | Movaps
            | Movupd
            | Movapd
            | Movdqu
            | Movdqa
            | Vmovups
            | Vmovaps
            | Vmovupd
            | Vmovapd
            | Vmovdqu
            | Vmovdqa
            | Vmovdqu32
            | Vmovdqa32
            | Vmovdqu64
            | Vmovdqa64
    )
}

fn is_masked_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq)
}

/// Whether an instruction may drop some lanes of its operands.
fn picks(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    #[rustfmt::skip]
    const PICKING: &[Mnemonic] = &[
        Shufps, Shufpd, Pshufd, Pshufb, Pshuflw, Pshufhw, Unpcklps, Unpckhps, Unpcklpd, Unpckhpd,
        Punpcklbw, Punpckhbw, Punpcklwd, Punpckhwd, Punpckldq, Punpckhdq, Punpcklqdq, Punpckhqdq,
        Blendps, Blendpd, Blendvps, Blendvpd, Pblendw, Pblendvb, Insertps, Extractps, Pextrb,
        Pextrw, Pextrd, Pextrq, Palignr, Pand, Pandn, Andps, Andpd, Andnps, Andnpd, Movddup,
        Movsldup, Movshdup, Movlhps, Movhlps, Psrlq, Psllq, Psrldq, Pslldq, Pslld, Psrld, Psrlw,
        Pmuludq, Vshufps, Vshufpd, Vpshufd, Vpshufb, Vpshuflw, Vpshufhw, Vunpcklps, Vunpckhps,
        Vunpcklpd, Vunpckhpd, Vpunpcklbw, Vpunpckhbw, Vpunpcklwd, Vpunpckhwd, Vpunpckldq,
        Vpunpckhdq, Vpunpcklqdq, Vpunpckhqdq, Vblendps, Vblendpd, Vblendvps, Vblendvpd, Vpblendw,
        Vpblendvb, Vinsertps, Vextractps, Vpextrb, Vpextrw, Vpextrd, Vpextrq, Vpalignr, Vpand,
        Vpandn, Vandps, Vandpd, Vandnps, Vandnpd, Vmovddup, Vmovsldup, Vmovshdup, Vmovlhps,
        Vmovhlps, Vpsrlq, Vpsllq, Vpsrldq, Vpslldq, Vpslld, Vpsrld, Vpsrlw, Vpmuludq, Vpblendd,
        Vpermps, Vpermpd, Vpermd, Vpermq, Vpermb, Vpermw, Vpermilps, Vpermilpd, Vperm2f128,
        Vperm2i128, Vpermt2ps, Vpermt2pd, Vpermt2d, Vpermt2q, Vpermt2w, Vpermt2b, Vpermi2ps,
        Vpermi2pd, Vpermi2d, Vpermi2q, Vpermi2w, Vpermi2b, Vinsertf128, Vinserti128, Vextractf128,
        Vextracti128, Vextractf32x4, Vextracti32x4, Vextractf64x4, Vextracti64x4, Vinsertf64x4,
        Vinserti64x4, Vshuff64x2, Vshufi64x2, Valignd, Valignq, Vpandd, Vpandq, Vpmovqd, Vpmovqw,
        Vpmovqb, Vpmovdw, Vpmovdb, Vpmovwb, Vblendmps, Vblendmpd, Vpblendmd, Vpblendmq,
    ];
    PICKING.contains(&instruction.mnemonic())
}

/// SSE2 multiplies 32-bit lanes in two halves: the even ones in place, and the odd ones after this.
fn takes_odd_lanes(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Pshufd && instruction.immediate8() == 0b11_11_01_01
}
