package datasets

import (
	"testing"
	"time"
)

var timeSpellings = map[string][]string{
	"2023-05-08T13:56:00Z": {
		"2023-05-08T13:56", "2023-05-08 13:56:00.000", "2023-05-08t13:56:00z", "2023/05/08 (Mon) 13:56", "2023.5.8 13:56 UTC",
		"1:56 pm on 8 May, 2023", "May 8, 2023, 1:56\u202fPM", "May 8th 2023 at 1:56p.m.", "Monday, 8 May 2023, 13:56", "08.05.2023 13:56",
		"Mon, 08 May 2023 13:56:00 GMT", "Mon May  8 13:56:00 2023", "2023-05-08 13:56:00 +0000 UTC", "1683554160", "1683554160000",
	},
	"2023-05-08T13:56:00.25+05:30": {"2023-05-08 13:56:00,25+0530", "8-May-2023 13:56:00.250 UTC+05:30"},
	"2023-05-08T00:05:00-07:00":    {"8 may 2023 12:05 AM -07"},
	"2023-09-25T00:00:00Z":         {"25/09/2023", "9/25/2023", "25-09-2023", "20230925", "Sept. 25, 2023", "25th of September 2023"},
	"2023-05-05T12:00:00Z":         {"05/05/2023 12:00 PM"},
	// Those that are refused.
	"": {"01/02/2024", "1-2-2024", "25/09/23", "2023", "May 2023", "13:56", "2023-02-30", "2023-05-08 13:56 CST", "2023-05-08 13:56 PM", "2023-05-08 25:00", "45054"},
}

func TestSpellingsOfATime(t *testing.T) {
	for want, spellings := range timeSpellings {
		for _, s := range spellings {
			if got, ok := parseTime(s); ok != (want != "") || ok && got.Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v; want %q", s, got, ok, want)
			}
		}
	}
}
