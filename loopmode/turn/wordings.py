"""The words in which providers and agents describe a failure, as patterns."""

import re

LOGIN_FIX = "Log in to the agent again, or set a valid API key."
BILLING_FIX = "Add credit to the account, or choose another with --model or --agent."
MODEL_FIX = "Choose a model that this account can use with --model."
SERVER_FIX = "Start the model's server with what it asks for, or choose another model with --model."
UPDATE_FIX = "Update the agent."
ROOT_FIX = "Run it as an ordinary user, or in a container."
NESTED_FIX = "Start `loop` from an ordinary terminal, outside any agent."
TRUST_FIX = "Run the agent once by hand in this folder, and trust the folder."
COMMAND_FIX = "Check the command that --agent gives."


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_PERIOD = r"(?:usage|session|spend(?:ing)?|hourly|daily|weekly|monthly|plan|key|\d{1,3}[- ]hour)"
_WAS = r"(?:(?:has been|has|was|is|are) )?"
_SPENT = r"(?:exceeded|exhausted|used up)"

NOT_A_LIMIT = any_of(r"not your usage limit|disk quota|you've used \d\d?% of your")
# These are worded as limits, and never reset.
NO_CREDIT = any_of(
    r"insufficient_quota|exceeded your current quota.{0,200}platform\.openai\.com",
    r"^quota exceeded\. check your plan|usage_not_included|to use \w{1,20} with your \w{1,20} plan, upgrade",
    r"quota.{0,300}\blimit: 0\b",
)
LIMIT = any_of(
    r"(?:hit|reached|exceeded) your (?:(?!rate|context|concurren)[\w'()-]{1,20} ){0,4}"
    r"(?:limits?|cap\b|quota|allowance)",
    rf"{_PERIOD}[ _](?:(?:request|token|message) )?(?:limit|quota|cap|allowance)[ _]{_WAS}(?:reached|hit\b|{_SPENT})",
    r"(?<![\w-] )\blimit reached(?! for)",
    r"out of (?:extra usage|usage|messages)",
    r"(?:limit|quota) will (?:reset|be re(?:set|freshed|newed))",
    r"exhausted your (?:\w{1,20} )?(?:capacity|quota)",
    r"exceeded your current quota",
    rf"quota {_WAS}{_SPENT}(?!.{{0,120}}per ?min)",
    r"too many (?:tokens|requests) per day",
    r"(?:tokens|requests|models)[- ]per[- ]day",
    r"usage_?limit_?(?:reached|exceeded|error)",
    r"使用上限|(?:限额|额度|配额).{0,40}(?:重置|刷新|恢复)",  # The usage ceiling; a quota that resets.
)
FATAL = {
    BILLING_FIX: any_of(
        NO_CREDIT.pattern,
        r"credit balance is too low",
        r"insufficient[ _](?:account )?(?:credits?|balance|funds)",
        rf"(?:credits?|balance) {_WAS}(?:depleted|insufficient|not enough|exhausted)",
        r"(?:out of|requires more|no remaining) credits|credits (?:are )?required|no credits (?:remaining|left)",
        r"payment required|billing_(?:error|not_active|hard_limit)|arrearage|please (?:recharge|top up)",
        rf"extra usage is required|(?:account|organization) {_WAS}(?:suspended|disabled|deactivated|not active)",
        r"(?:subscription|package|plan|trial) (?:has |is )?expired",
        r"余额不足|欠费|请.{0,4}充值|套餐已.?[到过]期",  # Too little balance; arrears; please top up; plan expired.
    ),
    LOGIN_FIX: any_of(
        r"not (?:logged|signed) in|please (?:run /login|(?:log|sign) ?in)",
        r"(?:invalid|incorrect|missing|no)[ _](?:x-)?api[ _-]?key",
        rf"api[ _]key {_WAS}(?:not (?:valid|found|set)|invalid|missing|expired)",
        r"(?:oauth|access|refresh|sso) (?:token|session) (?:has |was |is )?(?:been )?(?:expired|revoked|already used)",
        r"401 unauthori[sz]ed|unauthenticated|invalid_grant",
        r"set an auth method|no auth credentials",
        r"authentication[ _]?(?:error|failed|required)",
    ),
    MODEL_FIX: any_of(
        r"issue with the selected model|does not support tools",
        r"(?:unknown|invalid|unsupported|no such) model\b|model_?not_?found|not a valid model",
        r"model\b.{0,80}\b(?:not found|does not exist|is not supported)",
    ),
    # Local servers send some of these with the status of an outage.
    SERVER_FIX: any_of(r"requires (?:more system memory|--[a-z-]{3,40})"),
    UPDATE_FIX: any_of(r"requires a newer version|or (?:newer|later|higher) is required"),
    COMMAND_FIX: any_of(r"^the agent exited with code (?:12[67]\b|2: \S{1,200}: (?:can't open file|0: cannot open))"),
    ROOT_FIX: any_of(r"cannot be used with root"),
    NESTED_FIX: any_of(r"cannot be launched inside another"),
    TRUST_FIX: any_of(r"not (?:inside|running in) a trusted directory"),
}
THROTTLE = any_of(
    r"rate[ _-]?limit|throttl|too many (?:concurrent )?requests|resource[ _]exhausted|temporarily limiting requests",
    r"too many tokens, please wait|(?:tokens|requests) per min|concurren\w{1,3} (?:\w{1,12} )?limit|slow[ _]down",
    r"速率限制|频率过高|并发数过高|限流",  # Rate limit; too frequent; too many at once; throttled.
)
TOO_LARGE = any_of(r"request[ _]too[ _]large")  # Even against a rate limit, the same input will never fit.
OVERFLOW = any_of(
    r"(?:prompt|conversation|input|context) (?:is )?too (?:long|large)",
    r"(?:\b\w{1,20} )?ran out of room",
    rf"context[ _]?(?:length|window|size|limit)[ _]?{_WAS}(?:exceed|reached|full)",
    r"(?:exceed(?:s|ed)?|(?:greater|longer|larger) than) (?:the )?(?:[\w']{1,20} ){0,3}context",
    r"exceeds the maximum number of tokens|token count of \d{1,12} exceeds",
    r"maximum (?:context|prompt|model|allowed input) length",
    r"\b(?:prompt|input|messages|request|body)(?: length| tokens| size)?(?: [\d,()]{1,14})? exceed(?:s|ed)? "
    r"(?:the )?(?:max|model|configured|\d)",
    r"reduce the length of|range of input length|configured context size|too many (?:input )?tokens",
    r"(?:上下文|输入|prompt).{0,12}(?:超长|过长|超[过出])",  # The context or the input is too long.
)
OUTAGE = any_of(
    r"repeated 529 overloaded errors|overloaded|at capacity|no capacity available|request rejected \(429\)",
    r"high demand|server[ _](?:is )?busy|temporarily unavailable|no healthy upstream|under maintenance",
    r"internal error (?:encountered|has occurred)|(?:had an error|error occurred) while processing your request",
    r"internal ?server ?error|service unavailable|bad gateway|gateway time-?out",
    r"服务器?繁忙",  # The server is busy.
)
NETWORK = any_of(
    r"request timed out|unable to connect|socket hang up|connection ?(?:reset|refused)|name or service not known",
    r"\bE(?:CONN(?:RESET|REFUSED|ABORTED)|TIMEDOUT|NOTFOUND|AI_AGAIN|(?:HOST|NET)(?:UNREACH|DOWN))\b",
)
# Gateways and clients put these before any error. Alone, they mean that a request got no proper answer.
WRAPPER = any_of(
    r"provider returned (?:an )?error|fetch failed|stream disconnected|no messages returned|connection ?error"
)
# Too common to mark a reply as an error, but in an error they point to the network or to a passing state.
PASSING = any_of(
    r"timed? ?out|deadline[ _]exceeded|network|socket|\bdns\b|getaddrinfo|name resolution|resolve host",
    r"\bconnect(?:ion|ing|error)|(?:not|n't|to) connect|disconnected|unreachable|no route to|error sending request",
    r"stream (?:ended|closed|was interrupted)|other side closed|(?:^|: )terminated\b|broken pipe|\bEPIPE\b",
    r"premature|unexpected[ _]eof|incomplete ?(?:chunked )?read|RemoteProtocolError",
    r"server[ _]?error|upstream (?:error|request)|returned 5\d\d\b|loading model|is (?:currently )?loading",
    r"temporar|transient|(?:try|retry) (?:again )?(?:later|shortly)",
    r"killed by signal (?:9|15)\b",  # From outside, as when memory runs out.
)
# The words of a name say nothing about a fault: a quoted identifier, an option, a source file.
NAMES = any_of(r"['`][\w@./-]{1,80}['`]|(?<![\w-])--[\w-]{1,40}|/[\w@./-]{1,200}\.(?:py|[cm]?js|ts|go|rs)\b")
# The agent's program is broken or wrongly called, and the rest of the message is its usage or its source.
BROKEN_PROGRAM = any_of(
    r"cannot find (?:module|package)|no module named",
    r"(?:unrecognized|unknown|unexpected) (?:argument|option|flag)|arguments are required",
)
# These only restate a status of 429, which an empty account gets too.
NAME_OF_429 = any_of(r"rate_?limit_?error|429:? too many requests|resource_exhausted")
RATIONED = any_of(r"limit|quota|allowance|usage|credits|budget|(?:tokens|requests|messages) (?:left|remaining)|\bcap\b")
STATUS = any_of(
    r"(?:^|code \d{1,3}: |(?:error|\b(?:status|code|http(?:/[\d.]{1,3})?|rejected|failed with))[\"':= (]{1,4})"
    r"([45]\d\d)(?![\w-]|\.\d)"
)
