/* What the micro:bit has. The MPS2 has more at the same addresses. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 16K
}
