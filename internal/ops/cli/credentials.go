package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/base/textfile"
)

const tokenVariable = "CALLSIGN_TOKEN"

func (f *clientFlags) addCredentialFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` with a token to authenticate with, read again as that nears its end; or set "+tokenVariable)
	flags.StringVar(&f.cert, "cert", "", "a PEM `file` with a client certificate to authenticate with")
	flags.StringVar(&f.certKey, "cert-key", "", "the PEM `file` with the key of --cert (default: the same file)")
}

func (f *clientFlags) hasCredentials() bool {
	return f.user != "" || f.tokenFile != "" || f.cert != "" || os.Getenv(tokenVariable) != ""
}

// password returns the password of --user, or else the token, if there is one. A flag
// goes before the environment's token.
func (f *clientFlags) password() (string, error) {
	password := textfile.TrimValue(os.Getenv(passwordVariable))
	switch {
	case f.user != "" && f.tokenFile != "":
		return "", usagef("give --user or --token-file, not both; a token names its user")
	case f.cert == "" && f.certKey != "":
		return "", usagef("--cert-key needs --cert")
	case f.tokenFile != "":
		return readToken(f.tokenFile)
	case f.user == "" && f.cert != "":
		return "", nil
	case f.user == "":
		return strings.TrimSpace(textfile.TrimValue(os.Getenv(tokenVariable))), nil
	case password == "":
		return "", usagef("--user needs the password in the environment variable %s", passwordVariable)
	}
	return password, nil
}

func readToken(path string) (string, error) {
	if strings.HasPrefix(path, "eyJ") && strings.Count(path, ".") == 2 { // an error would show it
		return "", usagef("--token-file takes the path of a file; a token itself goes in %s", tokenVariable)
	}
	const maxBytes = 1 << 20
	text, err := textfile.Read(path, maxBytes)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	token := strings.TrimSpace(text)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return "", fmt.Errorf("the file %s must hold a token alone, on one line", path)
	}
	return token, nil
}

// credentials returns the options that say who the client is.
func (f *clientFlags) credentials() ([]callsign.Option, error) {
	password, err := f.password()
	options := []callsign.Option{callsign.Certificate(f.cert, f.certKey)}
	switch {
	case f.tokenFile != "":
		options = append(options, callsign.Token(func(context.Context) (string, error) { return readToken(f.tokenFile) }))
	case password != "":
		options = append(options, callsign.User(f.user, password))
	}
	return options, err
}
