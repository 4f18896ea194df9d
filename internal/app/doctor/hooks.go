package doctor

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
)

const (
	// hookTasks is how many of the user's tasks a hook is tried on.
	hookTasks = 3
	// hookMoves bounds a trial episode.
	hookMoves = 100
	// patience is how long a slow hook is given before its remaining trials are left out.
	patience = 10 * time.Second

	madeUpHint = "the task was made up, so give yours with --tasks"
)

func hasHook(c *config.Config) bool { return c.Reward.Function+c.Reward.URL+c.Env.Module != "" }

// hooks loads the user's hooks and tries them on the tasks, or with none on a
// made-up one. prompts, unless nil, get the class.
func (r *Report) hooks(ctx context.Context, c config.Config, tasks []task.Task, prompts *wire.Prompts) (loaded bool) {
	c.Hooks.Processes = 1 // so that instances meet
	h, err := wire.OpenHooks(ctx, &c, slog.Default())
	if r.hookFailed("hooks", err) {
		return false
	}
	defer h.Close()
	if prompts != nil {
		prompts.Use(h)
	}
	madeUp := len(c.Tasks.Files) == 0
	if madeUp {
		tasks = []task.Task{madeUpTask(h.Class != nil)}
	}
	tasks = lo.Take(tasks, hookTasks)
	playable := len(tasks) > 0
	if playable && h.Class != nil {
		playable = r.class(ctx, &classTrial{config: &c, class: h.Class, prompts: prompts}, tasks, madeUp)
	}
	switch {
	case h.Function == nil:
	case playable:
		r.reward(ctx, &c, h, tasks, madeUp)
	default:
		r.add("reward", probe.Skip, "needs a task that can be played")
	}
	return true
}

// hookFailed is [Report.failed] for what the user must mend. Only the check has the traceback.
func (r *Report) hookFailed(name string, err error) bool {
	if err == nil {
		return false
	}
	message, _ := fault.SplitTraceback(err.Error())
	r.include([]probe.Check{{Name: name, Status: probe.Fail, Detail: err.Error()}}, fault.Inputf("%s", message))
	return true
}

func madeUpTask(forClass bool) task.Task {
	if forClass {
		return task.Task{ID: "made-up", Env: task.Module, Fields: []byte(`{"id": "made-up"}`)}
	}
	return task.Task{
		ID: "made-up",
		Documents: []task.Document{
			{ID: "d1", Title: "The ferry", Text: "The ferry leaves from pier 4."},
			{ID: "d2", Title: "The café", Text: "The café opens on Tuesday."},
		},
		Questions: []task.Question{
			{ID: "q1", Text: "Where does the ferry leave from?", Answers: []string{"pier 4"}, Evidence: []string{"d1"}},
			{ID: "q2", Text: "When does the café open?", Answers: []string{"Tuesday"}, Evidence: []string{"d2"}},
		},
	}
}

// perCall describes the time that calls took.
func perCall(spent time.Duration, calls int) string {
	return fmt.Sprintf("%d calls, %.1f ms each", calls, spent.Seconds()*1000/float64(max(calls, 1)))
}
