package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

var errInterrupted = errors.New("interrupted")

// readUnlessInterrupted abandons a read of standard input, which cannot be cancelled.
func readUnlessInterrupted(cmd *cobra.Command, what string, read func() ([]byte, error)) (string, error) {
	var input []byte
	done := make(chan error, 1)
	go func() {
		var err error
		input, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("read %s: %w", what, err)
		}
		return string(input), nil
	case <-cmd.Context().Done():
		return "", errInterrupted
	}
}

// An interruptible reader fails once its context has ended.
type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if err := context.Cause(i.ctx); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}
