package reward

import (
	"encoding/json"
	"math"
	"os"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

func asking(golds ...string) task.Question { return task.Question{ID: "q", Answers: golds} }

func TestGeneralRules(t *testing.T) {
	for _, c := range []struct {
		prediction, gold string
		em, f1           float64
	}{
		{"青川。", "青川", 1, 1}, {"《山海记》", "山海记", 1, 1}, {"北方青川大学", "青川大学", 0, 0.8}, {"1990 年", "１９９０年", 1, 1},
		{"「ｶﾞｰﾄﾞ」", "ガード", 1, 1}, {"กรุงเทพ", "กรุงเทพมหานคร", 0, 0.7}, {"서울 대학교", "서울", 0, 2.0 / 3}, {"不是", "是", 0, 0},
		{"«The Rental»…", "the rental", 1, 1}, {"O’Donnell", "O'Donnell", 1, 1}, {"Lima，Peru", "Lima, Peru", 1, 1}, {"Ｕ．Ｓ．", "US", 1, 1},
		{"1914–1918", "1914-1918", 1, 1}, {"दिल्ली।", "दिल्ली", 1, 1}, {"Ge\u0301za", "GÉZA", 1, 1}, {"Geza", "Géza", 0, 0},
		{"STRASSE", "Straße", 1, 1}, {"İSTANBUL", "istanbul", 1, 1}, {"Ta\u200brn", "Tarn", 1, 1},

		{"A", "A", 1, 1}, {"(a).", "A", 1, 1}, {"Ａ。", "A", 1, 1}, {".", "A", 0, 0}, {"the", "A", 0, 0}, {"B", "A", 0, 0},
		{"A, B", "B", 0, 2.0 / 3}, {"A B", "B", 0, 2.0 / 3}, {"B and A", "B", 0, 0.5}, {"A、B", "B", 0, 2.0 / 3}, {"B", "A, B", 0, 2.0 / 3},
		{"A，B", "B", 0, 2.0 / 3}, {"A,B", "A, B", 1, 1}, {"B", "A;B", 0, 2.0 / 3}, {"ａ dog", "dog", 1, 1},
		{"vitamin", "vitamin A", 0, 2.0 / 3}, {"Michael A Jordan", "Michael A. Jordan", 1, 1}, {"a dog", "the dog", 1, 1}, {`"A Dog"`, "dog", 1, 1},
		{"the the", "The The", 1, 1}, {"a", "The The", 0, 0}, {"％", "%", 1, 1}, {"?", "%", 0, 0}, {"yes it is", "yes", 0, 0},

		{"12", "1/2", 0, 0}, {"31", "3-1", 0, 0}, {"2031/04/09", "2031-04-09", 1, 1}, {"1939–1945", "1939-1945", 1, 1},
		{"35", "3.5", 0, 0}, {"3.5.", "３．５", 1, 1}, {"5", "-5", 0, 0}, {"−5", "-5", 1, 1}, {"1000", "1,000", 1, 1},
		{".5", "5", 0, 0}, {".5", "0.5", 1, 1}, {"No.5", "No5", 1, 1}, {"F16", "F-16", 1, 1}, {"1914 -1918", "1914 - 1918", 1, 1},
	} {
		for _, dataset := range []string{"", "xquad"} {
			em, f1 := Measure(dataset, asking(c.gold), c.prediction)
			if em != c.em || math.Abs(f1-c.f1) > 1e-12 {
				t.Errorf("%+v: got %v and %v", c, em, f1)
			}
		}
	}
}

func TestBenchmarksAndVersion1KeepHotpotQAsRules(t *testing.T) {
	for dataset, version := range map[string]int{"hotpotqa": 0, "2wiki": 0, "musique": 0, "longmemeval": 0, "": 1, "xquad": 1} {
		tk := task.Task{Dataset: dataset, Questions: []task.Question{
			{ID: "stop", Answers: []string{"青川"}}, {ID: "letter", Answers: []string{"B"}}, {ID: "none", Unanswerable: true},
		}}
		got, err := Scorer{Version: version}.Score(t.Context(), tk, map[string]string{"stop": "青川。", "letter": "A, B", "none": "N/A"})
		if got != 1.0/3 || err != nil {
			t.Errorf("%q, version %d: got %v, %v, want a third", dataset, version, got, err)
		}
	}
}

func TestXQuADsGoldsMatchWithAFullStop(t *testing.T) {
	for file, stop := range map[string]string{"xquad/xquad.zh.json": "。", "xquad/xquad.en.json": "."} {
		text, err := os.ReadFile(testenv.Data(t, file))
		if err != nil {
			t.Fatal(err)
		}
		var set struct {
			Data []struct {
				Paragraphs []struct {
					Qas []struct{ Answers []struct{ Text string } }
				}
			}
		}
		if err := json.Unmarshal(text, &set); err != nil || len(set.Data) == 0 {
			t.Fatal(file, err)
		}
		for _, article := range set.Data {
			for _, paragraph := range article.Paragraphs {
				for _, q := range paragraph.Qas {
					gold := q.Answers[0].Text
					if em, f1 := Measure("xquad", asking(gold), gold+stop); em != 1 || f1 != 1 {
						t.Errorf("%q: got %v and %v", gold, em, f1)
					}
				}
			}
		}
	}
}

// tokens relies on this to tell how a character was written.
func TestWidthFoldsOneCharacterToOne(t *testing.T) {
	for r := range rune(unicode.MaxRune >> 4) {
		if utf8.RuneCountInString(width.Fold.String(string(r))) != 1 {
			t.Fatalf("%U", r)
		}
	}
}

func TestAbstainingInOtherWords(t *testing.T) {
	q := task.Question{Text: "Where does Ada live? 她住在哪里？", Unanswerable: true}
	for want, predictions := range [][]string{
		0: {"Na", "no", "N/A, probably Lima", "Lima (N/A)", "I'm sorry, but it is Lima.", "Unclear, but Lima", "青川或不知道", "不知道，可能是青川", "知道", "不明飞行物", "No sé, Lima", "。", "Nothing"},
		1: {
			"I'm sorry, but I don't have enough information to answer that.", "N/A", "n/a.", "NA", "Not applicable", "Unknown。", "It’s unclear.",
			"I apologize, but I couldn’t find that in the provided documents.", "There is no way to know.", "The text does not provide enough information.",
			"I can not answer this question.", "Insufficient context", "Unknown - not mentioned", "That isn't explicitly stated.", "I don't know, not sure",
			"不知道", "抱歉，我不知道她住在哪里。", "根据提供的文档，无法确定。", "文中未提及", "沒有相關資訊", "わかりません。", "不明です", "ไม่ทราบ", "모르겠습니다.",
			"This isn't mentioned anywhere.", "That information is not in the provided documents.", "There is nothing in the documents about this.",
			"我没有足够的信息来回答这个问题。", "无法从文中得知",
			"No lo sé.", "Je ne sais pas", "Ich weiß es nicht.", "Я не знаю", "لا أعرف", "मुझे नहीं पता।", "Δεν ξέρω", "Bilmiyorum", "Tôi không biết",
		},
	} {
		for _, prediction := range predictions {
			if em, f1 := Measure("", q, prediction); em != float64(want) || f1 != em {
				t.Errorf("%q: got %v and %v, want %v", prediction, em, f1, want)
			}
		}
	}
}
