package tokenizer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// config is what transformers takes from the files beside tokenizer.json.
type config struct {
	added   []addedToken
	special []string
	chat    chatTemplate
}

// tokenRoles are the special tokens that a chat template sees as variables.
var tokenRoles = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

func parseConfig(files Files) (*config, error) {
	var file struct {
		Class              string               `json:"tokenizer_class"`
		AddPrefixSpace     bool                 `json:"add_prefix_space"`
		SplitSpecialTokens bool                 `json:"split_special_tokens"`
		Added              map[int32]addedToken `json:"added_tokens_decoder"`
		ChatTemplate       any                  `json:"chat_template"`
		Others             map[string]any       `json:",inline"`
	}
	if len(files.Config) > 0 {
		if err := decodeJSON(configFile, files.Config, &file); err != nil {
			return nil, err
		}
	}
	fields := map[string]any{}
	maps.Copy(fields, file.Others)
	// As in transformers, the older file counts only beside an older config.
	if len(files.SpecialTokens) > 0 && file.Added == nil {
		var older map[string]any
		if err := decodeJSON(specialTokensFile, files.SpecialTokens, &older); err != nil {
			return nil, err
		}
		maps.Copy(fields, older)
	}
	switch {
	case file.AddPrefixSpace:
		return nil, unsupported("%s: add_prefix_space", configFile)
	case file.SplitSpecialTokens:
		return nil, unsupported("%s: split_special_tokens", configFile)
	}

	cfg := &config{chat: chatTemplate{tokens: map[string]string{}}}
	for _, id := range slices.Sorted(maps.Keys(file.Added)) {
		token := file.Added[id]
		token.ID = id
		cfg.added = append(cfg.added, token)
	}
	named := map[string]any{}
	var unnamed []any
	for _, key := range []string{"additional_special_tokens", "extra_special_tokens"} {
		switch extra := fields[key].(type) {
		case []any:
			unnamed = append(unnamed, extra...)
		case map[string]any:
			maps.Copy(named, extra)
		}
	}
	hasDefaults := file.Class != "PreTrainedTokenizerFast" && file.Class != "TokenizersBackend"
	for _, role := range tokenRoles {
		token, stated := fields[role]
		named[role] = token
		if !stated && hasDefaults {
			cfg.chat.tokens[role] = unstatedToken + role
		}
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if token := tokenContent(named[name]); token != "" {
			cfg.chat.tokens[name] = token
			cfg.special = append(cfg.special, token)
		}
	}
	for _, value := range unnamed {
		if token := tokenContent(value); token != "" {
			cfg.special = append(cfg.special, token)
		}
	}

	source, err := utf8Text(chatTemplateFile, files.ChatTemplate)
	if err != nil {
		return nil, err
	}
	cfg.chat.source = string(source)
	if cfg.chat.source == "" {
		cfg.chat.source, err = defaultTemplate(file.ChatTemplate)
	}
	return cfg, err
}

// ChatTemplate returns the Jinja source of the chat template, or "" if there is none.
func (t *Tokenizer) ChatTemplate() string { return t.chat.source }

// tokenContent reads a token written as a string or as an object.
func tokenContent(value any) string {
	if object, ok := value.(map[string]any); ok {
		value = object["content"]
	}
	token, _ := value.(string)
	return token
}

// defaultTemplate reads chat_template: one template, or a list of named ones.
func defaultTemplate(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", nil
	case string:
		return value, nil
	case []any:
		for _, item := range value {
			if named, _ := item.(map[string]any); named["name"] == "default" {
				return defaultTemplate(named["template"])
			}
		}
		return "", nil
	}
	text, _ := json.Marshal(value)
	return "", fmt.Errorf("%s: chat_template must be a string or a list of named templates, not %.40s", configFile, text)
}
