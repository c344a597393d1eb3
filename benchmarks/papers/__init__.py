"""The experiments of Holland (1 to 4) and the claim of Hsu and Sabato (5). Each module has `run(args)`."""
