package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/callsign-mq/callsign/internal/ops/admin"
)

// tableRows is how much of a list a table shows, unless asked.
const tableRows = 50

type pageFetcher[T any] func(context.Context, admin.Query) (admin.Page[T], error)

// A listing is a list that the server has in pages, and how to show it.
type listing[T any] struct {
	query admin.Query
	fetch pageFetcher[T]
	table func([]T) *table
	none  string // what to say in place of an empty table
}

// addListFlags adds --limit, and --search with what it looks at.
func addListFlags(cmd *cobra.Command, q *admin.Query, searched string) {
	cmd.Flags().IntVar(&q.Limit, "limit", 0, fmt.Sprintf("list at most `N`; 0 for all (default: %d in a table, all in JSON)", tableRows))
	cmd.Flags().StringVar(&q.Search, "search", "", "list only those with this `text` in "+searched)
}

func (l listing[T]) print(r remote) error {
	wanted := l.query.Limit
	if wanted < 0 {
		return usagef("--limit cannot be negative")
	}
	if !r.json && !r.Flags().Changed("limit") {
		wanted = tableRows
	}
	items, page, err := fetchPages(r.Context(), l.fetch, l.query, wanted)
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(r.OutOrStdout(), items)
	}
	if len(items) == 0 {
		fmt.Fprintf(r.ErrOrStderr(), "%s on channel %q.\n", l.none, r.api.Channel)
		return nil
	}
	err = l.table(items).print(r.OutOrStdout())
	if more := "There are more"; page.Next != "" {
		if page.Total != nil {
			more = fmt.Sprintf("These are %s of %s", number(len(items)), number(*page.Total))
		}
		fmt.Fprintf(r.ErrOrStderr(), "%s; --limit 0 lists all.\n", more)
	}
	return err
}

// fetchPages returns as many items as wanted, or with zero all, and their last page.
func fetchPages[T any](ctx context.Context, fetch pageFetcher[T], q admin.Query, wanted int) (items []T, page admin.Page[T], err error) {
	for items = []T{}; ; q.After = page.Next {
		q.Limit = admin.MaxLimit
		if wanted > 0 {
			q.Limit = min(q.Limit, wanted-len(items))
		}
		page, err = fetch(ctx, q)
		items = append(items, page.Items...)
		if err != nil || page.Next == "" || wanted > 0 && len(items) >= wanted {
			return items, page, err
		}
	}
}
