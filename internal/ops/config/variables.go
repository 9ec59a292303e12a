package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/textfile"
)

// Variables are filled in as each value is read, after the YAML is parsed. So what a
// variable holds is only ever one value's text, and a matcher, which is not read as
// text, keeps what was written.

// inBraces is what may stand between ${ and }.
const inBraces = `[A-Za-z_]\w*|file:[^{}\s]+`

// reference finds the escape $${, a variable, or a ${ that is neither.
var reference = regexp.MustCompile(`\$\$\{|\$\{((` + inBraces + `)\})?`)

const escape = "$${"

// expand returns the node's text with its variables filled in, or "" after a problem.
func (n Node) expand() string {
	if n.doc.lookupEnv == nil {
		return n.value.text
	}
	text, err := n.doc.fill(n.value.text)
	if err != nil {
		n.Fail("%v", err)
	}
	return text
}

func (d *Document) fill(written string) (text string, err error) {
	text = reference.ReplaceAllStringFunc(written, func(found string) (value string) {
		if found == escape {
			return "${"
		}
		if err == nil {
			value, err = d.lookup(strings.TrimSuffix(strings.TrimPrefix(found, "${"), "}"))
		}
		return value
	})
	if err != nil {
		return "", err
	}
	return text, nil
}

func (d *Document) lookup(name string) (string, error) {
	if path, isFile := strings.CutPrefix(name, "file:"); isFile {
		return d.readValue(path)
	}
	value, set := d.lookupEnv(name)
	value = textfile.TrimValue(value)
	switch {
	case name == "":
		return "", errors.New("a variable is written ${NAME}, with letters, digits and _, or ${file:PATH}, without spaces; for the text ${ write $${")
	case !set:
		return "", fmt.Errorf("the environment variable %s is not set", name)
	case value == "":
		return "", fmt.Errorf("the environment variable %s is empty", name)
	}
	return value, nil
}

// readValue returns a file's text as one value.
func (d *Document) readValue(path string) (string, error) {
	const maxBytes = 64 << 10
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(d.file), path)
	}
	text, err := textfile.Read(path, maxBytes)
	value := textfile.TrimValue(text)
	switch {
	case err != nil:
		return "", err
	case strings.TrimSpace(value) == "":
		return "", fmt.Errorf("the file %s is empty", path)
	}
	return value, nil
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
	filled, _ := n.doc.fill(n.value.text)
	shown := make([]any, len(args))
	for i, arg := range args {
		shown[i] = arg
		if arg == filled {
			shown[i] = n.value.text
		}
	}
	return shown
}
