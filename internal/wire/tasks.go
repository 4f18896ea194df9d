package wire

import (
	"errors"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
)

// OpenTasks opens the tasks that s names, and refuses those that need tools which c does not give.
func OpenTasks(c *config.Config, s tasklist.Settings) (*tasklist.List, error) {
	tasks, err := tasklist.Open(s, c.Seed)
	if err != nil {
		return nil, err
	}
	if err := c.Web.Serves(env.NeedTools(tasks.Environments()...)); err != nil {
		return nil, errors.Join(err, tasks.Close())
	}
	return tasks, nil
}
