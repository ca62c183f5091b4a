// Package bench holds the benchmarks behind docs/how-it-works/benchmarks.md. Each runs whole processes, imgkey beside
// its peer, and reports their ratio. Run them with `make bench`, on a machine that is doing nothing else.
package bench
