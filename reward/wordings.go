package reward

import (
	"regexp"
	"strings"
)

// The wordings in this file are matched against [tokens], so they are in folded
// case and have no punctuation.

const inSource = `in (?:the |my )?(?:provided |given )?(?:context|text|memory|documents?|passages?)`

// moreAbstentions adds to [abstention] for languages that put spaces between words.
var moreAbstentions = regexp.MustCompile(` (?:` + strings.Join([]string{
	// English
	`unclear|unsure|uncertain|undetermined|indeterminate|unavailable|undisclosed|unstated|unmentioned|idk|dunno|not applicable`,
	`(?:no|not enough|not sufficient|insufficient|isnt enough|isnt any) (?:relevant |such |specific )?` +
		`(?:answers?|information|info|data|context|details?|evidence|mention|records?|indication|clue|idea)`,
	`no way (?:to|of) (?:know|knowing|tell|telling|determine)|nothing ` + inSource,
	`(?:not|never|cannot|cant|couldnt|dont|doesnt|didnt|isnt|arent|wasnt|werent|unable to|not able to|not possible to|impossible to) ` +
		`(?:explicitly |clearly |directly )?(?:be |been )?` +
		`(?:known?|mention(?:ed)?|stated?|specif(?:y|ied)|sa(?:y|id)|tell|determined?|answer(?:ed|able)?|provided?|given?|available|` +
		`find|found|remember|recall|sure|certain|clear|indicated?|infer(?:red)?|discussed|recorded|present|included|` + inSource + `|` +
		`(?:have|contain|include|provide|see) (?:enough |sufficient |any |that |this |the |an )?(?:answer|information|info|data|context|details?|records?))`,
	// Spanish, Portuguese, Italian, French and Romanian
	`no (?:lo )?sé|no se (?:sabe|menciona|especifica|puede (?:determinar|responder|saber))|desconocid[oa]|se desconoce|(?:no hay|sin) (?:suficiente )?información(?: suficiente)?`,
	`não sei|desconhecid[oa]|não (?:é |foi )?mencionad[oa]|(?:não há|sem) informaç(?:ão|ões)(?: suficientes?)?`,
	`non (?:lo )?so|sconosciut[oa]|non (?:è )?(?:menzionat|specificat)[oa]|nessuna informazione`,
	`(?:je )?(?:ne )?sais pas|inconnue?|(?:non|nest pas) (?:mentionné|précisé)e?|(?:aucune |pas d|pas assez d)informations?|impossible de (?:répondre|savoir)`,
	`nu știu|necunoscută?`,
	// German, Dutch, Polish, Russian, Ukrainian and Greek
	`weiss (?:ich |es )*nicht|unbekannt|keine (?:ahnung|angaben?|informationen?)|nicht (?:bekannt|erwähnt|angegeben)`,
	`ik weet het niet|onbekend|nie wiem|brak informacji`,
	`не знаю|неизвестно|невідомо|нет (?:информации|данных|ответа)|недостаточно (?:информации|данных)|не (?:указано|упоминается)`,
	`δεν (?:ξέρω|γνωρίζω|αναφέρεται)|άγνωστο`,
	// Turkish, Arabic, Hindi, Vietnamese, Indonesian and Korean
	`bilmiyorum|bilinmiyor|bilgi yok|لا [أا](?:عرف|علم)|غير (?:معروف|مذكور)|لا توجد معلومات`,
	`(?:पता|मालूम|जानकारी) नहीं|नहीं पता|अज्ञात|không (?:biết|rõ|có thông tin)|tidak (?:tahu|diketahui)`,
	`모르겠(?:습니다|어요)|모릅니다|몰라요|모름|(?:알 수|정보가?) 없(?:습니다|어요|다|음)`,
}, "|") + `) `)

var moreFraming = strings.Fields(`a an the but apologize apologies afraid me you your we ive thats these those here any anything anywhere
	however simply just currently explicitly specific relevant sufficient regarding given above shown stored notes data details
	lo siento yo en el la texto documento eu désolé dans le texte ich es das ist im я в тексте извините मुझे है tôi saya 잘 죄송합니다`)

// unspacedAbstention is for Chinese, Japanese and Thai, in which a phrase may begin anywhere.
var unspacedAbstention = regexp.MustCompile(strings.Join([]string{
	`不(?:知道|清楚|[确確]定|[详詳]|明|知)|未知|[无無]答案`,
	`(?:[无無]法|不能|[无無][从從])(?:[从從](?:上下文|文[档檔本章]?|材料)中)?(?:回答|[确確]定|得知|知道|判[断斷]|找到)`,
	`(?:[没沒]有?|未)(?:提及|提到|提供|[说說]明|[给給]出|找到)|找不到`,
	`(?:[没沒]有|[无無]|缺少)(?:足[够夠]|相[关關]|任何|的)*(?:信息|[资資][讯訊料]|答案)|(?:信息|[资資][讯訊料])不足`,
	`(?:わか|分か|判|知)(?:りません|らない)|情報[がは](?:ありません|ない)|(?:記載|言及)(?:されていません|[がは]ありません|なし)|(?:回答|判断)できません`,
	`ไม่(?:ทราบ|รู้|มีข้อมูล)`,
}, "|"))

var unspacedFraming = regexp.MustCompile(`很?抱歉|[对對]不起|根[据據]|提供|[给給]定|相[关關]|上下文|文[档檔本章]|段落|材料|[记記][忆憶]|[对對][话話]|[内內]容|` +
	`信息|[资資][讯訊料]|答案|回答|[问問][题題]|[这這][个個]|[我的中里在文该該此并並也是所了来來]|すみません|申し訳ありません|です|文書|答え|[はがにの]|ครับ|ค่ะ|ฉัน`)
