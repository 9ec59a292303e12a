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
		none := l.none
		if l.query.Search != "" || l.query.Connected {
			none = "Nothing matches"
		}
		fmt.Fprintf(r.ErrOrStderr(), "%s on channel %q.\n", none, r.api.Channel)
		return nil
	}
	err = l.table(items).print(r.OutOrStdout())
	noteMore(r, len(items), page)
	return err
}

// noteMore says so if a list goes on after the last page that was shown.
func noteMore[T any](r remote, shown int, last admin.Page[T]) {
	if last.Next == "" {
		return
	}
	more := "There are more"
	if last.Total != nil {
		more = fmt.Sprintf("These are %s of %s", number(shown), number(*last.Total))
	}
	fmt.Fprintf(r.ErrOrStderr(), "%s; --limit 0 lists all.\n", more)
}

// fetchPages returns as many items as wanted, or with zero all, and their last page.
func fetchPages[T any](ctx context.Context, fetch pageFetcher[T], q admin.Query, wanted int) (items []T, last admin.Page[T], err error) {
	items = []T{}
	_, last, err = visitPages(ctx, fetch, q, wanted, func(more []T) error {
		items = append(items, more...)
		return nil
	})
	return items, last, err
}

// visitPages is fetchPages for a caller that needs one page at a time.
func visitPages[T any](ctx context.Context, fetch pageFetcher[T], q admin.Query, wanted int, visit func([]T) error) (count int, last admin.Page[T], err error) {
	for ; ; q.After = last.Next {
		q.Limit = admin.MaxLimit
		if wanted > 0 {
			q.Limit = min(q.Limit, wanted-count)
		}
		if last, err = fetch(ctx, q); err == nil {
			err = visit(last.Items)
		}
		count += len(last.Items)
		if err != nil || last.Next == "" || wanted > 0 && count >= wanted {
			return count, last, err
		}
	}
}
