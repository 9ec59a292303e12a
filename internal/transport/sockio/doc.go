// Package sockio reads and writes sockets with less help from the Go runtime than
// package net takes. For a small message, that help costs as much as a third of the CPU time.
package sockio
