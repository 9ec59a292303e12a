// Package scenario holds tests only: one table of what clients do and see, run
// against a real server through the Go client and through the eFTL protocol. It
// keeps the two from drifting apart on names and durables.
package scenario
