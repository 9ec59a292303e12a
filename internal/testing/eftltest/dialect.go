package eftltest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Dialect is the way in which one SDK, at version 6.10, writes and behaves. Its
// value is that SDK's client_type.
type Dialect string

// The dialects.
const (
	// Go sorts its fields, and writes flags as "false" or 0.
	Go Dialect = "golang"
	// JS fails its unanswered calls unless the welcome says that it has resumed.
	JS Dialect = "js"
	// Java puts the body before the number.
	Java Dialect = "java"
	// Python writes spaces and empty fields, and never names its acknowledgement mode.
	Python Dialect = "python"
	// C offers no subprotocol, fragments, keeps its first token, acknowledges
	// without the subscription's id, and delivers even while stopped.
	C Dialect = "C"
)

// Dialects lists them all.
var Dialects = []Dialect{Go, JS, Java, Python, C}

// A field is a name and its JSON text. One without text is left out.
type field struct{ name, json string }

func text(name, value string) field {
	if value == "" {
		return field{}
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	return field{name, string(quoted)}
}

func (d Dialect) number(name string, n int64) field {
	if d == C && n >= 1e15 {
		return field{name, strconv.FormatFloat(float64(n), 'g', -1, 64)}
	}
	return field{name, strconv.FormatInt(n, 10)}
}

// frame lays out an op with its fields.
func (d Dialect) frame(op int, fields ...field) string {
	fields = slices.DeleteFunc(append([]field{{"op", strconv.Itoa(op)}}, fields...), func(f field) bool { return f.json == "" })
	colon, comma := ":", ","
	switch d {
	case Go:
		slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	case Python:
		colon, comma = ": ", ", "
		fallthrough
	case Java:
		slices.Reverse(fields[1:])
	case JS, C:
	}
	parts := make([]string, len(fields))
	for i, f := range fields {
		parts[i] = `"` + f.name + `"` + colon + f.json
	}
	return "{" + strings.Join(parts, comma) + "}"
}

func (d Dialect) login(o Options, token string) string {
	options := `{"_qos":"true","_resume":"true"}`
	if token == "" && (d == JS || d == Java) {
		options = `{"_qos":"true"}`
	}
	user, password, window := text("user", o.User), text("password", o.Password), field{}
	if d == Python && o.User == "" {
		user, password = field{"user", `""`}, field{"password", `""`}
	}
	if d == Python || o.MaxPendingAcks > 0 {
		window = d.number("max_pending_acks", int64(o.MaxPendingAcks))
	}
	return d.frame(1, d.number("protocol", 1), text("client_type", string(d)), text("client_version", "6.10"),
		user, password, window, text("client_id", o.ClientID), text("id_token", token), field{"login_options", options})
}

func (d Dialect) subscriptionID(clientID string, n int) string {
	if d == Python {
		return fmt.Sprintf("%s.s.%d", clientID, n)
	}
	return strconv.Itoa(n)
}

func (d Dialect) subscribe(s *Subscription) string {
	ack, stopped := s.Ack, field{"stopped", strconv.FormatBool(s.state == stopped)}
	switch {
	case d == Python:
		ack = ""
	case d == C && ack == "":
		ack = "auto"
	case d == Go:
		stopped.json = map[string]string{"true": "1", "false": "0"}[stopped.json]
	}
	return d.frame(3, text("id", s.ID), text("ack", ack), stopped,
		text("matcher", s.Matcher), text("durable", s.Durable), text("type", s.Type), text("key", s.Key))
}

func (d Dialect) keepDurable() field {
	if d == Go {
		return field{"del", `"false"`}
	}
	return field{"del", "false"}
}
