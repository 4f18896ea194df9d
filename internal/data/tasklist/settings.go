package tasklist

import "github.com/memroll/memroll/internal/platform/fault"

// Settings is the section tasks. A run is held to a digest of the tasks that they build.
type Settings struct {
	Files                 []string `yaml:"files" kind:"path" help:"task files or raw benchmark files; several are mixed in proportion"`
	Shuffle               bool     `yaml:"shuffle" fixed:"run" help:"shuffle the first pass too; later passes always are" v1:""`
	Documents             int      `yaml:"documents" default:"200" min:"1" help:"in a task built from a raw benchmark file"`
	MinQuestions          int      `yaml:"min_questions" default:"1" min:"1" help:"half of the built tasks have this many"`
	MaxQuestions          int      `yaml:"max_questions" default:"10" min:"1" help:"the others have more, up to this"`
	Limit                 int      `yaml:"limit" min:"0" help:"tasks taken from each file; 0 is all"`
	ConversationQuestions int      `yaml:"conversation_questions" min:"0" help:"split a conversation's questions into tasks of this many; 0 keeps them together"`
}

// Check finds settings that are wrong together.
func (s Settings) Check() error {
	if s.MinQuestions > s.MaxQuestions {
		return fault.Inputf("tasks.min_questions is %d, above tasks.max_questions, which is %d", s.MinQuestions, s.MaxQuestions)
	}
	return nil
}
