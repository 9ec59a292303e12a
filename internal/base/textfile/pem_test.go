package textfile

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readPEMText(t *testing.T, text string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.pem")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	blocks, err := ReadPEM(path)
	return string(blocks), err
}

func block(kind string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(strings.Repeat(kind, 20))}))
}

func TestPEMIsTheSameHoweverItIsSaved(t *testing.T) {
	cert, key := block("CERTIFICATE"), block("PRIVATE KEY")
	clean := cert + key
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"marked and joined":         ByteOrderMark + cert + ByteOrderMark + key,
		"joined without a line end": strings.TrimSpace(cert) + key,
		"UTF-16":                    wide,
		"CRLF":                      strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                        strings.ReplaceAll(clean, "\n", "\r"),
		"indented":                  "  " + strings.ReplaceAll(clean, "\n", " \n\n  "),
		"with remarks":              "subject=CN=mq\n" + cert + "Bag Attributes\n" + key,
	} {
		if got, err := readPEMText(t, text); err != nil || got != clean {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestPEMThatCannotBeUsedIsRefusedWithTheCause(t *testing.T) {
	cert := block("CERTIFICATE")
	for text, cause := range map[string]string{
		"\x30\x82\x01\x0a":                  "DER",
		cert + cert[:100]:                   "damaged",
		cert[100:] + cert:                   "damaged",
		strings.ReplaceAll(cert, "\n", " "): "in lines",
		block("ENCRYPTED PRIVATE KEY"):      "passphrase",
	} {
		if _, err := readPEMText(t, text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q: got %v, want %q", text, err, cause)
		}
	}
}
