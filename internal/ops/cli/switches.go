package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// truthWords are what people write after a flag that is only on or off.
var truthWords = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// refuseValueAfterSwitch refuses "--retain false", which would turn the flag on and take the
// word for an argument. It reads the command line itself, since pflag forgets the order.
func refuseValueAfterSwitch(cmd *cobra.Command, args []string) error {
	for i := 0; i+1 < len(args) && args[i] != "--"; i++ {
		flag, next := flagWithoutValue(cmd, args[i]), args[i+1]
		if flag == nil {
			continue
		}
		if flag.Value.Type() != "bool" {
			i++ // next is its value
		} else if truth, found := truthWords[strings.ToLower(next)]; found {
			return usagef("%s takes no separate value; write --%s=%t, or put -- before %q if that is an argument", args[i], flag.Name, truth, next)
		}
	}
	return nil
}

// flagWithoutValue returns the flag that word names, or nil if word is anything more or else.
func flagWithoutValue(cmd *cobra.Command, word string) *pflag.Flag {
	if name, long := strings.CutPrefix(word, "--"); long {
		return cmd.Flag(name)
	}
	if len(word) == 2 && word[0] == '-' {
		return cmd.Flags().ShorthandLookup(word[1:])
	}
	return nil
}
