package memsys_test

import (
	"testing"
	"time"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

func TestATranscriptGivesATitleOrATimeOnlyWhereItChanges(t *testing.T) {
	noon := time.Date(2023, 5, 8, 12, 0, 0, 0, time.UTC)
	got := memsys.Transcript([]task.Passage{
		{Title: "Chat", Time: noon, Speaker: "Ada", Text: "a"}, {Title: "Chat", Time: noon, Speaker: "Bo", Text: "b"},
		{Title: "Chat", Time: noon.Add(time.Hour), Text: "c"}, {Title: "Note", Text: "d"},
	}, "15:04")
	if want := "Chat\n[12:00] Ada: a\nBo: b\n[13:00] c\nNote\nd"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}
