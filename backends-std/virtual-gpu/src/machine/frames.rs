//! Calls. The lanes that make a call together share a frame, so a warp's frames form a tree.

use std::sync::atomic::Ordering::Relaxed;

use lighter_host::accesses::KernelThread;

use super::{LANES, Machine, Step, Storage, WarpState, Window, merge};
use crate::code::{Call, Code, Exit, Label, Parameter};
use crate::device::MAX_LOCAL_BYTES;
use crate::fault::Cause;

/// The least that a GPU keeps on the stack for a call.
const RETURN_ADDRESS_BYTES: u32 = 8;

#[derive(Default)]
pub struct Frame {
    function: u32,
    registers: Vec<Storage>,
    /// Those that have neither returned nor ended.
    lanes: u32,
    /// The caller's frame, and its basic block that ends in the call.
    caller: Option<(u32, Label)>,
    /// Its local memory. Any lane's `alloca` raises the end for all.
    local: std::ops::Range<u32>,
    /// Bytes of stack, in it and its callers, whose need a compiler could not have foreseen. A GPU
    /// has room for all others, but for these only what the stack size says.
    dynamic_bytes: u32,
    /// Whether it or a caller is a recursive call.
    recurses: bool,
}

impl WarpState {
    fn frame(&self, frame: u32) -> &Frame {
        &self.frames[frame as usize]
    }

    /// Ends every frame.
    pub fn reset(&mut self) {
        self.idle_frames.clear();
        self.idle_frames.extend((0..self.frames.len() as u32).rev());
    }

    /// A frame and its callers, each with the basic block of its call, if it is in one.
    fn stack(&self, frame: u32) -> impl Iterator<Item = (&Frame, Option<Label>)> {
        std::iter::successors(Some((self.frame(frame), None)), |(frame, _)| {
            frame.caller.map(|(caller, call)| (self.frame(caller), Some(call)))
        })
    }

    /// Copies parameters between frames. A call through a pointer may disagree with its callee.
    fn pass(&mut self, lanes: u32, from: (u32, &[Parameter]), to: (u32, &[Parameter])) {
        for (source, target) in from.1.iter().zip(to.1) {
            let first = [from.0 + source.start, to.0 + target.start].map(|at| at as usize / 4);
            for word in 0..source.len().min(target.len()) / 4 {
                let row = self.local[first[0] + word];
                merge(&mut self.local[first[1] + word], lanes, &row);
            }
        }
    }
}

impl<'a> Machine<'a> {
    /// The code of a function that some frame is in.
    #[inline]
    fn code_of(&self, function: u32) -> &'a Code {
        let code = self.launch.module.code(function).and_then(|code| code.as_ref().ok());
        code.expect("it has been called")
    }

    /// Makes `frame` the one that operations use, and returns its code.
    #[inline]
    pub fn enter(&mut self, frame: u32) -> &'a Code {
        let entered = &mut self.warp.frames[frame as usize];
        (self.frame, self.local) = (frame, entered.local.clone());
        self.registers = entered.registers.as_mut_ptr().cast();
        let function = entered.function;
        self.code_of(function)
    }

    /// Makes a frame for the active lanes. `call` is the current frame's basic block that calls
    /// `function`, or `None` for a kernel.
    pub fn push(&mut self, function: u32, call: Option<(Label, &Call)>) -> Step<u32> {
        let code = self.code_to_call(function)?;
        let index = self.warp.idle_frames.pop().unwrap_or(self.warp.frames.len() as u32);
        if index as usize == self.warp.frames.len() {
            self.warp.frames.push(Frame::default());
        }
        let mut frame =
            call.map(|(label, _)| self.callee(function, code, label)).unwrap_or_default();
        let start = frame.local.end.next_multiple_of(code.frame.align);
        (frame.function, frame.lanes) = (function, self.active);
        frame.local = start..start + code.frame.variables.end;
        self.grow_stack(frame.local.end.into(), frame.dynamic_bytes.into())?;
        frame.registers = std::mem::take(&mut self.warp.frames[index as usize].registers);
        let rows = code.register_bytes.div_ceil(size_of::<Storage>());
        frame.registers.resize(rows.max(frame.registers.len()), Storage([0; LANES]));
        self.warp.frames[index as usize] = frame;
        if let Some((_, call)) = call {
            let arguments = (self.local.start, &call.arguments[..]);
            self.warp.pass(self.active, arguments, (start, &code.frame.parameters));
        }
        Ok(index)
    }

    fn code_to_call(&mut self, function: u32) -> Step<&'a Code> {
        let module = self.launch.module;
        let name = || module.functions[function as usize].name.clone();
        let cause = match module.code(function) {
            Some(Ok(code)) => return Ok(code),
            Some(Err(error)) => {
                Cause::Refused(name(), error.clone(), module.source(function, error.line))
            }
            None => Cause::Undefined(name()),
        };
        Err(self.fault(self.first_lane(), cause))
    }

    /// What a new frame takes from the current one.
    fn callee(&self, function: u32, code: &Code, call: Label) -> Frame {
        let (caller, mut stack) = (self.warp.frame(self.frame), self.warp.stack(self.frame));
        let recurses = caller.recurses || stack.any(|(frame, _)| frame.function == function);
        let bytes = code.frame.variables.len() as u32 + RETURN_ADDRESS_BYTES;
        Frame {
            caller: Some((self.frame, call)),
            local: caller.local.clone(),
            dynamic_bytes: caller.dynamic_bytes + if recurses { bytes } else { 0 },
            recurses,
            ..Frame::default()
        }
    }

    fn grow_stack(&mut self, end: u64, dynamic_bytes: u64) -> Step {
        let limit = self.launch.device.stack_bytes.load(Relaxed);
        // Parameters lie in local memory here, but mostly in registers on a GPU.
        if dynamic_bytes > limit as u64 || end > (MAX_LOCAL_BYTES + 16 * limit) as u64 {
            return Err(self.fault(self.first_lane(), Cause::StackOverflow(limit)));
        }
        let words = (end as usize).div_ceil(4);
        self.warp.local.resize(words.max(self.warp.local.len()), [0; LANES]);
        Ok(())
    }

    /// Takes the active lanes out of the current frame, with their results. Returns the frame and
    /// the basic block in which they go on, unless they have left the kernel.
    pub fn pop(&mut self) -> Option<(u32, Label)> {
        let (caller, call) = self.leave(self.frame)?;
        let (own, outer) = (self.warp.frame(self.frame), self.warp.frame(caller));
        let block = &self.code_of(outer.function).blocks[call as usize];
        if let Exit::Call(call) = &block.exit {
            let results = (own.local.start, &self.code_of(own.function).frame.results[..]);
            self.warp.pass(self.active, results, (outer.local.start, &call.results));
        }
        Some((caller, block.next))
    }

    fn leave(&mut self, index: u32) -> Option<(u32, Label)> {
        let frame = &mut self.warp.frames[index as usize];
        frame.lanes &= !self.active;
        if frame.lanes == 0 {
            self.warp.idle_frames.push(index);
        }
        frame.caller
    }

    /// The generic address of an offset in the current frame.
    #[inline(always)]
    pub fn in_frame(&self, offset: u32) -> u64 {
        Window::Local.at(self.local.start.wrapping_add(offset))
    }

    /// The offset in local memory at which the current frame ends.
    pub fn frame_end(&self) -> u32 {
        self.local.end
    }

    /// Makes the current frame reach to `end` at least.
    pub fn extend_frame(&mut self, end: u64) -> Step {
        let more = end.saturating_sub(self.local.end.into());
        let dynamic_bytes = more.saturating_add(self.warp.frame(self.frame).dynamic_bytes.into());
        self.grow_stack(end, dynamic_bytes)?;
        self.local.end += more as u32;
        let frame = &mut self.warp.frames[self.frame as usize];
        (frame.local.end, frame.dynamic_bytes) = (self.local.end, dynamic_bytes as u32);
        Ok(())
    }

    /// Who a lane is, and where, if it is at this line of PTX in the current frame.
    #[cold]
    pub fn thread(&self, lane: usize, line: u32) -> KernelThread {
        let module = self.launch.module;
        let source = |(frame, call): (&Frame, Option<Label>)| {
            let blocks = &self.code_of(frame.function).blocks;
            module.source(frame.function, call.map_or(line, |at| blocks[at as usize].exit_line()))
        };
        let has_frame = !self.registers.is_null();
        let function =
            if has_frame { self.warp.frame(self.frame).function } else { self.launch.function };
        let stack = has_frame.then(|| self.warp.stack(self.frame)).into_iter().flatten();
        KernelThread {
            team: self.block.index,
            thread: (self.warp.index * LANES + lane) as u32,
            function: lighter_debug::names::short(&module.functions[function as usize].name),
            lines: stack.filter_map(source).collect(),
        }
    }
}
