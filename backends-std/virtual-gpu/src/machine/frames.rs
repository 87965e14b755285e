//! Calls. The lanes that make a call together share a frame, so a warp's frames form a tree.

use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;

use lighter_device_api::accesses::KernelThread;

use super::{LANES, Machine, Step, Stop, Storage, WarpState, Window, merge};
use crate::code::{Call, Code, Exit, Label, Parameter};
use crate::device::MAX_LOCAL_BYTES;
use crate::fault::Cause;
use crate::ptx;

/// The least that a GPU keeps on the stack for a call.
const RETURN_ADDRESS_BYTES: u32 = 8;

#[derive(Default)]
pub struct Frame {
    function: u32,
    /// The address of the function's [`Code`], which the launch's module keeps.
    code: usize,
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

    /// Hashes the registers and the local memory of each frame that lanes are in.
    pub fn hash_frames(&self, hasher: &mut impl Hasher) {
        for frame in self.frames[..self.used_frames].iter().filter(|frame| frame.lanes != 0) {
            let words = frame.local.start as usize / 4..(frame.local.end as usize).div_ceil(4);
            (&frame.registers, self.local[words].as_flattened()).hash(hasher);
        }
    }

    /// The first frame from `least` on that no lane is in.
    fn idle_frame(&mut self, least: usize) -> usize {
        let used = &self.frames[..self.used_frames];
        let index = least + used.iter().skip(least).take_while(|frame| frame.lanes != 0).count();
        self.used_frames = self.used_frames.max(index + 1);
        if index == self.frames.len() {
            self.frames.push(Frame::default());
        }
        index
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
            let first = [(from.0 + source.start) as usize / 4, (to.0 + target.start) as usize / 4];
            for word in 0..source.len().min(target.len()) / 4 {
                let row = self.local[first[0] + word];
                // SAFETY: the row comes from a reference, and `row` is a copy.
                unsafe { merge(&mut self.local[first[1] + word], lanes, |lane| row[lane]) };
            }
        }
    }
}

impl<'a> Machine<'a> {
    /// The code of a frame that lanes are in.
    #[inline(always)]
    fn code_of(&self, frame: &Frame) -> &'a Code {
        // SAFETY: the frame was opened in this launch, whose module holds the code.
        unsafe { &*std::ptr::with_exposed_provenance(frame.code) }
    }

    /// Makes `frame` the one that operations use, and returns its code.
    #[inline(always)]
    pub fn enter(&mut self, frame: u32) -> &'a Code {
        let entered = &mut self.warp.frames[..self.warp.used_frames][frame as usize];
        (self.frame, self.local) = (frame, entered.local.clone());
        self.registers = entered.registers.as_mut_ptr().cast();
        self.code_of(self.warp.frame(frame))
    }

    /// Ends every frame, and puts the active lanes in the kernel's, which is frame 0.
    #[inline]
    pub fn start(&mut self) -> Step {
        (self.warp.living, self.warp.sidelined, self.warp.polls) = (self.active, 0, 0);
        self.warp.has_synchronised = false;
        if !self.warp.is_prepared {
            return self.prepare();
        }
        let frame = &mut self.warp.frames[0];
        frame.lanes = self.active;
        if frame.dynamic_bytes > 0 {
            frame.local.end -= std::mem::take(&mut frame.dynamic_bytes);
        }
        self.warp.used_frames = 1;
        Ok(())
    }

    /// The same for the warp's first block of a launch.
    #[inline(never)]
    fn prepare(&mut self) -> Step {
        let function = self.launch.function;
        self.warp.used_frames = 0;
        let (code, index) = (self.code_to_call(function)?, self.warp.idle_frame(0));
        self.open(index, (function, code), 0, 0)?;
        self.warp.is_prepared = true;
        self.enter(0).prologue.run(0, self).map(drop).map_err(|stopped| stopped.stop)
    }

    /// Makes a frame for the active lanes, which call `function` at the end of a basic block.
    pub fn push(&mut self, function: u32, label: Label, call: &Call) -> Step<u32> {
        let (code, caller) = (self.code_to_call(function)?, self.warp.frame(self.frame));
        let recurses =
            caller.recurses || self.warp.stack(self.frame).any(|(it, _)| it.function == function);
        let bytes = code.frame.variables.len() as u32 + RETURN_ADDRESS_BYTES;
        let dynamic_bytes = caller.dynamic_bytes + if recurses { bytes } else { 0 };
        let start = self.local.end.next_multiple_of(code.frame.align);
        let index = self.warp.idle_frame(self.frame as usize + 1);
        self.open(index, (function, code), start, dynamic_bytes)?;
        let frame = &mut self.warp.frames[index];
        (frame.caller, frame.recurses) = (Some((self.frame, label)), recurses);
        let arguments = (self.local.start, &call.arguments[..]);
        self.warp.pass(self.active, arguments, (start, &code.frame.parameters));
        Ok(index as u32)
    }

    /// Gives a frame its function, its registers, and local memory from `start` on.
    #[inline(always)]
    fn open(
        &mut self,
        index: usize,
        (function, code): (u32, &Code),
        start: u32,
        dynamic_bytes: u32,
    ) -> Step {
        let local = start..start + code.frame.variables.end;
        self.grow_stack(local.end.into(), dynamic_bytes.into())?;
        let frame = &mut self.warp.frames[index];
        (frame.function, frame.code) = (function, std::ptr::from_ref(code).expose_provenance());
        (frame.lanes, frame.local, frame.dynamic_bytes) = (self.active, local, dynamic_bytes);
        let rows = code.register_bytes.div_ceil(size_of::<Storage>());
        if frame.registers.len() < rows {
            frame.registers.resize(rows, Storage([0; LANES]));
        }
        Ok(())
    }

    #[inline(always)]
    fn code_to_call(&mut self, function: u32) -> Step<&'a Code> {
        match self.launch.module.code(function) {
            Some(Ok(code)) => Ok(code),
            missing => {
                Err(self.cannot_call(function, missing.and_then(|code| code.as_ref().err())))
            }
        }
    }

    #[cold]
    fn cannot_call(&mut self, function: u32, error: Option<&ptx::Error>) -> Stop {
        let module = self.launch.module;
        let name = module.functions[function as usize].name.clone();
        let cause = match error {
            Some(error) => Cause::Refused(name, error.clone(), module.source(function, error.line)),
            None => Cause::Undefined(name),
        };
        self.fault(self.first_lane(), cause)
    }

    #[inline(always)]
    fn grow_stack(&mut self, end: u64, dynamic_bytes: u64) -> Step {
        let limit = self.launch.device.stack_bytes.load(Relaxed);
        // Parameters lie in local memory here, but mostly in registers on a GPU.
        if dynamic_bytes > limit as u64 || end > (MAX_LOCAL_BYTES + 16 * limit) as u64 {
            return Err(self.fault(self.first_lane(), Cause::StackOverflow(limit)));
        }
        let words = (end as usize).div_ceil(4);
        if self.warp.local.len() < words {
            self.warp.local.resize(words, [0; LANES]);
        }
        Ok(())
    }

    /// Takes the active lanes out of the current frame, with their results. Returns the frame and
    /// the basic block in which they go on, unless they have left the kernel.
    #[inline]
    pub fn pop(&mut self) -> Option<(u32, Label)> {
        let frame = &mut self.warp.frames[self.frame as usize];
        frame.lanes &= !self.active;
        let (caller, call) = frame.caller?;
        let (own, outer) = (self.warp.frame(self.frame), self.warp.frame(caller));
        let block = &self.code_of(outer).blocks[call as usize];
        if let Exit::Call(call) = &block.exit {
            let results = (own.local.start, &self.code_of(own).frame.results[..]);
            self.warp.pass(self.active, results, (outer.local.start, &call.results));
        }
        Some((caller, block.next))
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
            let blocks = &self.code_of(frame).blocks;
            module.source(frame.function, call.map_or(line, |at| blocks[at as usize].line))
        };
        let has_frame = !self.registers.is_null();
        let function =
            if has_frame { self.warp.frame(self.frame).function } else { self.launch.function };
        let stack = has_frame.then(|| self.warp.stack(self.frame)).into_iter().flatten();
        KernelThread {
            team: self.block.index,
            thread: (self.warp.index * LANES + lane) as u32,
            function: lighter_symbols::names::short(&module.functions[function as usize].name),
            lines: stack.filter_map(source).collect(),
        }
    }
}
