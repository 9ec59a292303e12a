package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Variables are filled in as each value is read, after the YAML is parsed. So what a
// variable holds is only ever one value's text, and a matcher, which is not read as
// text, keeps what was written.

// reference finds the escape $${, a variable, or a ${ that is neither.
var reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*\})?`)

const escape = "$${"

// expand returns the node's text with its variables filled in, or "" after a problem.
func (n Node) expand() string {
	if n.doc.lookupEnv == nil {
		return n.value.text
	}
	text, err := fill(n.value.text, n.doc.lookupEnv)
	if err != nil {
		n.Fail("%v", err)
	}
	return text
}

func fill(written string, lookup func(name string) (string, bool)) (text string, err error) {
	text = reference.ReplaceAllStringFunc(written, func(found string) string {
		if found == escape {
			return "${"
		}
		name := strings.Trim(found, "${}")
		value, set := lookup(name)
		switch {
		case err != nil:
		case name == "":
			err = errors.New("a variable is written ${NAME}, with letters, digits and _; for the text ${ write $${")
		case !set:
			err = fmt.Errorf("the environment variable %s is not set", name)
		case value == "":
			err = fmt.Errorf("the environment variable %s is empty", name)
		}
		return value
	})
	if err != nil {
		return "", err
	}
	return text, nil
}

// literalKey returns the key of the entry n. A variable there could change what the
// file means, so it is refused.
func (n Node) literalKey(key string) string {
	if n.doc.lookupEnv == nil {
		return key
	}
	if hasReference(key) {
		n.Fail("only a value can come from the environment, not a key; for the text ${ write $${")
	}
	return strings.ReplaceAll(key, escape, "${")
}

func hasReference(text string) bool {
	return strings.Contains(strings.ReplaceAll(text, escape, ""), "${")
}

func (n Node) hasVariable() bool { return n.doc.lookupEnv != nil && hasReference(n.value.text) }

// asWritten returns the arguments of a message about n, with n's text as the file
// has it. What a variable holds may be a secret.
func (n Node) asWritten(args []any) []any {
	if !n.hasVariable() {
		return args
	}
	filled, _ := fill(n.value.text, n.doc.lookupEnv)
	shown := make([]any, len(args))
	for i, arg := range args {
		shown[i] = arg
		if arg == filled {
			shown[i] = n.value.text
		}
	}
	return shown
}

// Inside [ ] and { }, YAML would take a variable's braces for a mapping. They pass
// through the parser as two code points that Unicode reserves for such internal use.
const openStandIn, closeStandIn = "\uFDD0", "\uFDD1"

var (
	variable      = regexp.MustCompile(`\$\{(\w+)\}`)
	restoreBraces = strings.NewReplacer(openStandIn, "{", closeStandIn, "}").Replace
)

func hideBraces(data []byte) []byte {
	return variable.ReplaceAll(data, []byte("$$"+openStandIn+"${1}"+closeStandIn))
}
