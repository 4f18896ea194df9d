// Package download fetches benchmark files from their publishers. It knows
// where they are and how to resume a transfer, and nothing of their content.
package download

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Set is one benchmark's release.
type Set struct {
	Name, Credit, Licence, Home string
	Files                       []File
	// Use is the --tasks value of a first try, within the set's folder.
	Use string
}

// File is one download.
type File struct {
	Name, URL string
	// SHA256 is empty where the publisher may replace the file.
	SHA256 string
	// Members, for a zip archive, are the names of the files to take from it.
	Members []string
}

// Names returns those of the sets.
func Names() (names []string) {
	for _, s := range Catalog() {
		names = append(names, s.Name)
	}
	return names
}

// Find returns the set with a name, in any letter case.
func Find(name string) (Set, error) {
	i := slices.Index(Names(), strings.ToLower(name))
	if i < 0 {
		return Set{}, fault.Inputf("name one of %s", strings.Join(Names(), ", "))
	}
	return Catalog()[i], nil
}

// UseMirror takes each file from address/NAME/FILE.
func (s Set) UseMirror(address string) error {
	mirror, ok := parseURL(strings.TrimSpace(address))
	if !ok {
		return fault.Inputf("--mirror must be an address that begins with http:// or https://")
	}
	for i, f := range s.Files {
		s.Files[i].URL = mirror.JoinPath(s.Name, f.Name).String()
	}
	return nil
}

// parseURL drops the parser's error, which would quote any password in the address.
func parseURL(address string) (*url.URL, bool) {
	u, err := url.Parse(address)
	return u, err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// Catalog returns the sets. The Hugging Face Hub is at HF_ENDPOINT, if that is set.
func Catalog() []Set {
	hub := strings.TrimRight(cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co"), "/") + "/datasets/"
	// The authors' copy on the Hub, as their university's server is often down.
	hotpot := func(name string) File {
		return File{Name: name, URL: hub + "hotpotqa/hotpot_qa/resolve/main/distractor/" + name}
	}
	return []Set{{
		Name: "hotpotqa", Credit: "HotpotQA, by Yang et al. (2018)", Licence: "CC BY-SA 4.0", Home: "https://hotpotqa.github.io",
		Files: []File{hotpot("validation-00000-of-00001.parquet"), hotpot("train-00000-of-00002.parquet"), hotpot("train-00001-of-00002.parquet")},
		Use:   "validation-00000-of-00001.parquet",
	}, {
		Name: "2wiki", Credit: "2WikiMultiHopQA, by Ho et al. (2020)", Licence: "Apache-2.0, with Wikipedia's text under CC BY-SA",
		Home: "https://github.com/Alab-NII/2wikimultihop",
		Files: []File{{
			Name: "data_ids_april7.zip", URL: "https://www.dropbox.com/s/ms2m13252h6xubs/data_ids_april7.zip?dl=1",
			Members: []string{"dev.json", "train.json"},
		}},
		Use: "dev.json",
	}, {
		Name: "musique", Credit: "MuSiQue, by Trivedi et al. (2022)", Licence: "CC BY 4.0", Home: "https://github.com/StonyBrookNLP/musique",
		Files: []File{{
			Name: "musique_v1.0.zip", URL: "https://drive.usercontent.google.com/download?id=1tGdADlNjWFaHLeZZGShh2IRcpO6Lv24h&export=download&confirm=t",
			SHA256:  "98f839bf2fd5319f5c688aed77901a6d5c30b3b9f9f691ab9a8ecafb045ee0cd",
			Members: []string{"musique_ans_v1.0_dev.jsonl", "musique_ans_v1.0_train.jsonl"},
		}},
		Use: "musique_ans_v1.0_dev.jsonl",
	}, {
		Name: "locomo", Credit: "LoCoMo, by Maharana et al. (2024)", Licence: "CC BY-NC 4.0, which allows no commercial use",
		Home:  "https://github.com/snap-research/locomo",
		Files: []File{{Name: "locomo10.json", URL: "https://raw.githubusercontent.com/snap-research/locomo/3eb6f2c585f5e1699204e3c3bdf7adc5c28cb376/data/locomo10.json"}},
		Use:   "locomo10.json",
	}, {
		Name: "longmemeval", Credit: "LongMemEval-S, by Wu et al. (2025)", Licence: "MIT", Home: "https://github.com/xiaowu0162/LongMemEval",
		Files: []File{{
			Name:   "longmemeval_s_cleaned.json",
			URL:    hub + "xiaowu0162/longmemeval-cleaned/resolve/98d7416c24c778c2fee6e6f3006e7a073259d48f/longmemeval_s_cleaned.json",
			SHA256: "d6f21ea9d60a0d56f34a05b609c79c88a451d2ae03597821ea3d5a9678c3a442",
		}},
		Use: "longmemeval_s_cleaned.json",
	}}
}
