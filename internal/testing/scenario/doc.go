// Package scenario holds tests only: one table of what clients do and see, run
// against a real server through the Go client, the eFTL protocol and MQTT. It
// keeps them from drifting apart on names and durables.
package scenario
