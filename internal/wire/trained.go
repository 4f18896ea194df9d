package wire

import (
	"encoding/json"
)

// TrainedWithFile is a [TrainedWith] in a run folder. The trainer copies it and
// templates/ into each checkpoint, so that one which leaves its run is whole.
const TrainedWithFile = "trained_with.json"

const chatTemplateFile = "templates/chat_template.jinja"

// TrainedWith is what shaped a policy's prompts and replies, besides its templates.
type TrainedWith struct {
	Format int `json:"format"`
	// Embedder is the model's name on its server, or [embed.LexicalName].
	Embedder string `json:"embedder"`
	// Settings are by key. policy.chat_template is relative to this file.
	Settings map[string]json.RawMessage `json:"settings"`
}

// addTrainedWith adds to a run's files those that its checkpoints carry.
func (s *Spec) addTrainedWith(files map[string][]byte) error {
	c := s.Config
	// A tokenizer that was named may bring another chat template than the model's own.
	if c.Policy.ChatTemplate != noChatTemplate && c.Policy.ChatTemplate+c.Policy.Tokenizer != "" {
		c.Policy.ChatTemplate, files[chatTemplateFile] = chatTemplateFile, []byte(s.Prompts.Tokenizer.ChatTemplate())
	}
	text, err := json.MarshalIndent(TrainedWith{Format: 1, Embedder: s.Embedder, Settings: c.CheckpointPins()}, "", "  ")
	files[TrainedWithFile] = append(text, '\n')
	return err
}
