//! The examples at the end of each `--help`.

pub const LIGHTER: &str = "\
Examples:
  clang-22 -g -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu solver.c -o solver
  lighter run ./solver        # on the simulator, since it was built for x86-64
  lighter check ./solver      # find wrong map clauses
  lighter profile ./solver    # see where the time and the bytes go
  lighter help run            # each command has examples of its own";

pub const RUN: &str = "\
Examples:
  lighter run ./solver input.dat
  lighter run --virtual-gpu ./solver            # built with -g --offload-arch=sm_90
  LIBOMPTARGET_INFO=32 lighter run ./solver     # list each copy
  LIGHTER_SIM_DEVICES=4 lighter run ./solver    # simulate four devices
  mpirun -n 64 lighter run ./solver             # after a launcher, not before it";

pub const CHECK: &str = "\
Examples:
  lighter check ./solver    # built with -g, for the host device or an NVIDIA GPU
  lighter check --json -o report.json ./solver input.dat
  lighter check --write-suppressions known.txt ./solver    # accept what it finds today
  lighter check --suppressions known.txt --sarif check.sarif --junit check.xml ./solver";

pub const PROFILE: &str = "\
Examples:
  lighter profile ./solver    # built with -g, for source lines
  lighter profile --html solver.html --trace trace.json ./solver
  mpirun -n 4 lighter profile --json=p.json ./solver    # writes p.rank0.json and so on";

pub const MERGE: &str = "\
Examples:
  lighter merge p.rank*.json
  lighter merge --html job.html p.rank*.json
  lighter merge --suppressions known.txt --sarif job.sarif c.rank*.json";

pub const INSPECT: &str = "\
Examples:
  lighter inspect ./solver
  lighter inspect --extract images ./solver
  lighter inspect --at main:27+0x10 ./solver    # the source line at an offset in a kernel
  lighter inspect --tables kernel.dbg           # vISA debug data";

pub const DEVICES: &str = "\
Examples:
  lighter devices
  lighter devices --json";

pub const LIB_DIR: &str = "\
Examples:
  export LD_LIBRARY_PATH=$(lighter lib-dir)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}";

pub const LINK_FLAGS: &str = "\
Examples:
  clang-22 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu solver.c $(lighter link-flags)
  clang-22 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu solver.c $(lighter link-flags --static)";

pub const COMPLETIONS: &str = "\
Examples:
  source <(lighter completions bash)    # in ~/.bashrc
  source <(lighter completions zsh)     # in ~/.zshrc, after compinit
  lighter completions fish | source     # in ~/.config/fish/config.fish";
