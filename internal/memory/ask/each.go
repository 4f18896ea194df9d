package ask

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each makes one call for each item, side by side, and returns the results in
// the items' order. The first error cancels the other calls.
func Each[T, R any](ctx context.Context, items []T, call func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	calls, ctx := errgroup.WithContext(ctx)
	for i, item := range items {
		calls.Go(func() (err error) {
			results[i], err = call(ctx, item)
			return err
		})
	}
	return results, calls.Wait()
}
