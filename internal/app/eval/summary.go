package eval

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
)

// Summary is the content of summary.json. Scores are shares from 0 to 1, and
// null where there is nothing to take a share of.
type Summary struct {
	Format   int    `json:"format"`
	Command  string `json:"command"`
	Model    string `json:"model"`
	Embedder string `json:"embedder"`
	Judge    string `json:"judge,omitempty"`
	Seed     int64  `json:"seed"`
	Repeats  int    `json:"repeats"`
	// Seeds is how many each row has, if that is more than one.
	Seeds int `json:"seeds,omitzero"`
	// ScoringVersion is the [reward.Version] of the scores. It is absent from a summary of version 1.
	ScoringVersion int `json:"scoring_version"`
	// Level is the coverage of the intervals.
	Level float64 `json:"level"`
	// Methods says of each figure that takes a judgement what made it.
	Methods  map[string]string `json:"methods"`
	Datasets []Dataset         `json:"datasets"`
	// Order has the names in Systems as the tables list them.
	Order   []string           `json:"order"`
	Systems map[string]*System `json:"systems"`
	// Reused answers were on record when the process that wrote this began, and Seconds is its time.
	Reused  int     `json:"reused"`
	Seconds float64 `json:"seconds"`
}

// System is one row's results. Its own scores pool all of its questions and seeds.
type System struct {
	System     string `json:"system"`
	Checkpoint string `json:"checkpoint,omitempty"`
	Version    *int   `json:"version,omitempty"`
	// Answers is the file with its records, and Settings all that decided them.
	Answers  string            `json:"answers"`
	Settings map[string]string `json:"settings"`
	// Differences are the settings, and the embedder, in which it departs from what its weights were trained with.
	Differences map[string]Difference `json:"differs_from_training,omitempty"`
	// Memories is the folder with its saved memories, if it saves any.
	Memories string `json:"memories,omitempty"`
	// Baseline is the row that benefit, tax and net are against, and Reference that of versus.
	Baseline  string `json:"baseline,omitempty"`
	Reference string `json:"reference,omitempty"`
	// NoSignal says why the row's training ended early or moved no weight.
	NoSignal string `json:"no_signal,omitempty"`
	// Seeds are there if it has several. The checkpoint, records and settings above are then the first's.
	Seeds []Seed `json:"seeds,omitempty"`
	// Greedy says that its seeds had no sampling to change, and SameAnswers that they changed no answer.
	Greedy      bool `json:"greedy,omitempty"`
	SameAnswers bool `json:"same_answers,omitempty"`
	Scores
	// Average is the mean of the datasets' accuracies, as papers give it.
	Average  *float64           `json:"average"`
	Datasets map[string]*Scores `json:"datasets"`
}

// Scores are the figures over some questions.
type Scores struct {
	Tasks     int `json:"tasks"`
	Questions int `json:"questions"`
	// Scored and Failed count answers, and add up to Questions times the repeats and seeds.
	Scored int `json:"scored"`
	Failed int `json:"failed"`
	// TooLong of the failures did not fit the context. Unanswered of the scored are blank, and wrong.
	TooLong    int `json:"too_long"`
	Unanswered int `json:"unanswered"`
	// Overflowed of the unanswered are so because the policy's own memory filled the context.
	Overflowed int `json:"overflowed"`
	// Trimmed of the scored were shown less than was found, to fit the context.
	Trimmed int `json:"trimmed"`
	// Unjudged of the failures are answers with no verdict, which count in EM and F1.
	Unjudged  int    `json:"unjudged"`
	LastError string `json:"last_error,omitempty"`

	Headline         *Headline `json:"headline"`
	Accuracy         *float64  `json:"accuracy"`
	AccuracyInterval *Range    `json:"accuracy_interval"`
	EM               *float64  `json:"em"`
	EMInterval       *Range    `json:"em_interval"`
	F1               *float64  `json:"f1"`
	F1Interval       *Range    `json:"f1_interval"`
	AccuracySeeds    *Spread   `json:"accuracy_seeds,omitempty"`
	EMSeeds          *Spread   `json:"em_seeds,omitempty"`
	F1Seeds          *Spread   `json:"f1_seeds,omitempty"`
	// PassAt is by k, over the questions with no failed repeat.
	PassAt map[int]float64 `json:"pass_at,omitempty"`

	Comparison
	Versus *Comparison `json:"versus,omitempty"`

	// Why counts the wrong answers by class.
	Why               map[diagnose.Class]int `json:"why,omitempty"`
	EvidenceRecall    *float64               `json:"evidence_recall"`
	EvidencePreserved *float64               `json:"evidence_preserved"`
	Oracle            *Oracle                `json:"oracle,omitempty"`
	Forgetting        *Forgetting            `json:"forgetting,omitempty"`

	StepCounts
	// Unparsed counts the requests for JSON that got none that could be used, also when asked again.
	Unparsed *Unparsed `json:"unparsed,omitempty"`

	Cost       *Cost              `json:"cost,omitempty"`
	Categories map[string]*Scores `json:"categories,omitempty"`
	// CategoryAverage is the plain mean of the categories' accuracies.
	CategoryAverage *float64 `json:"category_average,omitempty"`
	// Unanswerable is over the questions at which abstaining is right. They count in the rest too.
	Unanswerable *Scores `json:"unanswerable,omitempty"`
}

// StepCounts says how well a policy that plays episodes kept to the form of its actions.
type StepCounts struct {
	Steps int `json:"steps,omitzero"`
	// NoAction counts the steps whose reply had no action at all.
	NoAction int `json:"steps_without_action,omitzero"`
	// InvalidActions were malformed, named no entry, or were not on offer.
	InvalidActions int `json:"invalid_actions,omitzero"`
}

func (c *StepCounts) add(other StepCounts) {
	c.Steps += other.Steps
	c.NoAction += other.NoAction
	c.InvalidActions += other.InvalidActions
}

// Headline is the score that stands for some questions: the judge's if there is
// one, and otherwise their benchmark's own.
type Headline struct {
	// Metric is "em", "f1" or "judge", "reward" for an environment's own, or "mixed" over benchmarks that differ.
	Metric   reward.Metric `json:"metric"`
	Value    *float64      `json:"value"`
	Interval *Range        `json:"interval"`
	Seeds    *Spread       `json:"seeds,omitempty"`
	Comparison
	Versus *Comparison `json:"versus,omitempty"`
}

// Unparsed counts unusable replies by when they came.
type Unparsed struct {
	Reading   int `json:"reading"`
	Answering int `json:"answering"`
}

// Range is the low and the high end of an interval.
type Range [2]float64

// Comparison sets two rows side by side, on the answers that both have a score for.
type Comparison struct {
	Paired      int      `json:"paired"`
	Benefit     *float64 `json:"benefit"`
	Tax         *float64 `json:"tax"`
	Net         *float64 `json:"net"`
	NetInterval *Range   `json:"net_interval"`
	P           *float64 `json:"p"`
	// NetSeeds is there with several seeds. If they are training runs, their variation is in NetInterval and P too.
	NetSeeds *Spread `json:"net_seeds,omitempty"`
}

// Oracle is the result of answering from the units made from the evidence.
type Oracle struct {
	Scored   int     `json:"scored"`
	Accuracy float64 `json:"accuracy"`
	// Tax is what remains of the tax, which the building of the memory is to blame for.
	Tax *float64 `json:"tax"`
}

// Cost is the mean work on one task, over those with no failed answer.
type Cost struct {
	Calls            float64 `json:"calls"`
	ReadingCalls     float64 `json:"reading_calls"`
	PromptTokens     float64 `json:"prompt_tokens"`
	CompletionTokens float64 `json:"completion_tokens"`
	Cut              float64 `json:"cut"`
	Embedded         float64 `json:"embedded"`
	Reranked         float64 `json:"reranked"`
	// Seconds are spent in language model calls. WallSeconds are those of the
	// reading and the slowest answer, with their waits behind other tasks.
	Seconds     float64 `json:"seconds"`
	WallSeconds float64 `json:"wall_seconds"`
	// The store's size is null if the system cannot list its contents.
	StoreUnits  *float64 `json:"store_units"`
	StoreTokens *float64 `json:"store_tokens"`
	// These two are means over those tasks' questions.
	ReadingCallsPerQuestion   float64 `json:"reading_calls_per_question"`
	AnsweringCallsPerQuestion float64 `json:"answering_calls_per_question"`
	// WebCalls counts searches and pages, whether or not a cache served them.
	WebCalls float64 `json:"web_calls"`
}

// ReadSummary returns the summary of the finished evaluation in dir.
func ReadSummary(dir string) (s Summary, err error) {
	path := filepath.Join(dir, SummaryFile)
	if err := readJSON(path, &s); err != nil {
		return s, err
	} else if s.Format != format || len(s.Order) == 0 {
		return s, fault.Inputf("%s is not an evaluation's summary", path)
	}
	for _, name := range s.Order {
		if s.Systems[name] == nil {
			return s, fault.Inputf("%s is damaged: it lists the row %q, and has no scores for it", path, name)
		}
		// In a summary that was written without headlines, they are the accuracy.
		for _, c := range slices.AppendSeq([]*Scores{&s.Systems[name].Scores}, maps.Values(s.Systems[name].Datasets)) {
			if c != nil && c.Headline == nil {
				c.Headline = &Headline{Metric: s.accuracyMetric(), Value: c.Accuracy, Interval: c.AccuracyInterval, Comparison: c.Comparison, Versus: c.Versus}
			}
		}
	}
	return s, nil
}

// byReward is the headline of tasks whose environment gives the rewards. It is
// any number and no share, so such tasks have no accuracy, exact match or F1.
const byReward reward.Metric = "reward"

const mixed reward.Metric = "mixed"

// MetricName is what tables and charts call a metric.
func MetricName(m reward.Metric) string {
	switch m {
	case reward.MetricEM:
		return "exact match"
	case reward.MetricF1:
		return "F1"
	case reward.MetricJudge:
		return "judged accuracy"
	case byReward:
		return "reward"
	}
	return "each benchmark's own"
}

// accuracyMetric is the metric that decides which answers are correct.
func (s Summary) accuracyMetric() reward.Metric {
	if s.Judge != "" {
		return reward.MetricJudge
	}
	return reward.MetricEM
}

// ByReward reports whether the tasks were scored by their environments' rewards, and not by answers.
func (s Summary) ByReward() bool {
	return slices.ContainsFunc(s.lines(), func(l line) bool { return l.Headline.ByReward() })
}

// ByReward reports whether the score is an environment's reward, and so no share.
func (h *Headline) ByReward() bool { return h.Metric == byReward }
