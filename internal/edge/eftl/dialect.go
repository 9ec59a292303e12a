package eftl

import "strings"

// A dialect is the SDK at the other end, by the client_type of its login. Only
// those that need special care have a name here.
type dialect string

const (
	javaScript dialect = "js"
	python     dialect = "python"
	clang      dialect = "C"
)

// hidesAckMode reports whether a subscription that names no acknowledgement mode
// may still be acknowledged by the program, and not by the SDK.
func (d dialect) hidesAckMode() bool { return d == python }

// queuesEvents reports whether the SDK hands the program events of a connection
// that has gone, and then drops every event with a lower number. The C SDK does
// too, but on Windows it cannot hold the large numbers that would spare it that.
func (d dialect) queuesEvents() bool { return d == python }

// wantsBareNaN reports whether the SDK rejects "NaN" in an array of doubles, but
// reads it without the quotes.
func (d dialect) wantsBareNaN() bool { return d == python }

// stopsAtNUL reports whether the SDK silently cuts a string at U+0000.
func (d dialect) stopsAtNUL() bool { return d == clang }

// escapeMark goes before a reserved field name.
const escapeMark = '~'

// reserves reports whether the SDK would misread a field of this name. Marks
// before it do not count, so that escaping never makes two names equal.
func (d dialect) reserves(name string) bool {
	for name != "" && name[0] == escapeMark {
		name = name[1:]
	}
	switch {
	case name == "": // Java throws
		return true
	case name[0] == '_' && name != "__proto__":
		// C ignores case when it looks for a wrapper's key.
		wrapper := len(name) == 3 && name[2] == '_' && strings.IndexByte("dmoDMO", name[1]) >= 0
		return wrapper || strings.HasPrefix(name, "_eftl:")
	case d != javaScript:
		return false
	}
	// Fields become properties of the message object, and would hide the methods
	// that the SDK needs to deliver, read, acknowledge and answer it.
	switch name {
	case "__proto__", "hasOwnProperty", "toString", "get", "setReceipt", "getReceipt",
		"setReplyTo", "getReplyTo", "setStoreMessageId", "setDeliveryCount":
		return true
	}
	return false
}
