package eval

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/dryrun"
	"github.com/memroll/memroll/internal/inference/placement"
)

// Preview is [dryrun.Plan] for the first servers of an evaluation. Checkpoints of
// another model would get theirs afterwards, and it checks that those fit too.
func Preview(ctx context.Context, p Plan, elsewhere []placement.GPU) (first dryrun.Servers, _ error) {
	all := lo.Map(p.Rows, func(planned Row, _ int) *row { return &row{Row: planned} })
	for i, rows := range lo.PartitionBy(all, connectionKey) {
		job, err := serversJob(rows)
		if err != nil {
			return first, err
		}
		servers, err := dryrun.Plan(ctx, &rows[0].Config, job, elsewhere)
		if err != nil {
			return first, err
		}
		if i == 0 {
			first = servers
		}
	}
	return first, nil
}

// checkLaterServers refuses, before the first servers load, those that would not fit after them.
func checkLaterServers(ctx context.Context, turns [][]*row) error {
	for _, rows := range lo.Drop(turns, 1) {
		job, err := serversJob(rows)
		if err == nil {
			err = dryrun.Check(ctx, &rows[0].Config, job)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", rows[0].Name, err)
		}
	}
	return nil
}
