"""Taichi takes 1 GiB up front for a sparse field. Cure: TI_DEVICE_MEMORY_GB."""

import taichi as ti

ti.init(arch=ti.cuda, enable_fallback=False, offline_cache=False)
density = ti.field(ti.f32)
ti.root.pointer(ti.ij, 16).dense(ti.ij, 16).place(density)
density[3, 4] = 1.0
