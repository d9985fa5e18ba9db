import numpy as np

CTRL_AT_LAUNCH = 0x1001000000000008


def get_mask_spr(mask_high, mask_low, width):
    """`width` is 16 or 32, and the words are those given to `pl.set_vec_mask`."""
    digits = f"{mask_high % 2**64:064b}{mask_low % 2**64:064b}"[::-1]
    return np.repeat([digit == "1" for digit in digits], width // 8)[:256]


def get_ctrl_spr(start_bit, end_bit, ctrl=CTRL_AT_LAUNCH):
    return ctrl % 2 ** (end_bit + 1) // 2**start_bit


def set_ctrl_spr(start_bit, end_bit, value, ctrl=CTRL_AT_LAUNCH):
    change = value % 2 ** (end_bit - start_bit + 1) - get_ctrl_spr(start_bit, end_bit, ctrl)
    return ctrl + change * 2**start_bit
