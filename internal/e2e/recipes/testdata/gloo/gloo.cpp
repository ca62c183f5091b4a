int gloo_rank() { return 0; }
