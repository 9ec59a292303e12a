package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/callsign-mq/callsign/internal/base/textfile"
	"github.com/callsign-mq/callsign/internal/edge/auth"
)

func init() { register(newPasswdCommand) }

func newPasswdCommand() *cobra.Command {
	var cost int
	cmd := &cobra.Command{
		Use:   "passwd",
		Short: "Hash a password for the configuration",
		Long: `Read a password from the terminal, or one line from standard input, and print its
hash for a user's password_hash.`,
		Example: `  callsign passwd
  callsign passwd < password.txt`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not repeated: it is probably the password
				return usagef("this command takes no arguments; it reads the password from the terminal or standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readNewPassword(cmd)
			if err != nil {
				return err
			}
			if strings.TrimSpace(password) != password {
				newConsole(cmd).notef("the password begins or ends with a space, which is part of it")
			}
			hash, err := auth.HashPassword(password, cost)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), hash.Text())
			return err
		},
	}
	cmd.Flags().IntVar(&cost, "cost", auth.DefaultCost,
		fmt.Sprintf("bcrypt's cost, from %d to %d; each step doubles the work", auth.MinCost, auth.MaxCost))
	return cmd
}

func readNewPassword(cmd *cobra.Command) (string, error) {
	if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		first, err := promptPassword(cmd, int(file.Fd()), "Password: ")
		if err != nil {
			return "", err
		}
		again, err := promptPassword(cmd, int(file.Fd()), "Again: ")
		if err == nil && again != first {
			err = errors.New("the two passwords differ")
		}
		return first, err
	}

	const plenty = 4096 // a longer input is refused for its length
	text := textfile.Decode(io.LimitReader(cmd.InOrStdin(), plenty))
	input, err := readUnlessInterrupted(cmd, "the password", func() ([]byte, error) { return io.ReadAll(text) })
	password := textfile.TrimValue(input)
	if strings.ContainsAny(password, "\r\n") {
		return "", errors.New("standard input has several lines; give only the password")
	}
	if !utf8.ValidString(password) {
		return "", errors.New("standard input is not UTF-8 text, so the password would not match what a client sends")
	}
	return password, err
}

func promptPassword(cmd *cobra.Command, terminal int, prompt string) (string, error) {
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	defer term.Restore(terminal, state) //nolint:errcheck // After an interrupt, echo is still off; nothing more can be done.
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	defer fmt.Fprintln(cmd.ErrOrStderr())
	return readUnlessInterrupted(cmd, "the password", func() ([]byte, error) { return term.ReadPassword(terminal) })
}
