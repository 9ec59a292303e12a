package cli

import (
	"errors"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A decimalValue is a number in which a leading zero means nothing. pflag reads 010 as 8.
type decimalValue struct{ pflag.Value }

var leadingZeros = regexp.MustCompile(`^([-+]?)[0_]+(\d)`)

func (v decimalValue) Set(text string) error {
	return v.Value.Set(leadingZeros.ReplaceAllString(text, "$1$2"))
}

// readNumbersAsDecimal changes the flags of cmd and of all below it.
func readNumbersAsDecimal(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if slices.Contains([]string{"int", "int64", "uint", "uint64"}, flag.Value.Type()) {
			flag.Value = decimalValue{flag.Value}
		}
	})
	for _, below := range cmd.Commands() {
		readNumbersAsDecimal(below)
	}
}

// A singleValue is a flag that people may expect to repeat, where the last would win in silence.
type singleValue struct{ pflag.Value }

func (v singleValue) Set(text string) error {
	if v.String() != "" {
		return errors.New("it can be given only once")
	}
	return v.Value.Set(text)
}

// mayBeEmpty are the flags whose absence does no harm, or is refused by the server.
var mayBeEmpty = []string{"search", "user", "ca", "cert", "cert-key", "token-file"}

// refuseEmptyFlags keeps an unset shell variable from passing for a flag that was left out.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.String() == "" && !slices.Contains(mayBeEmpty, flag.Name) {
			err = usagef("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}
