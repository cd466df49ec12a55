"""One file per mathematical problem: arrays in, a small frozen result out."""
