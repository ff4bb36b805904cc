"""PaddlePaddle: three encodings of a program (`program`, `pir`, `lite`), and the files that hold its weights."""
