"""English words that say nothing of what a text is about."""

FUNCTION_WORDS = frozenset(
    """
    a about above across after again against all almost along already also although always am
    among an and another any anyone anything anywhere are around as at be became because become
    been before behind being below between beyond both but by can cannot could did do does doing
    done down during each either else enough etc even ever every everyone everything few for from
    further get give go had has have having he her here hers herself him himself his how however i
    if in indeed into is it its itself just last least less made many may me might more most much
    must my myself neither never next no nobody none nor not nothing now of off often on once one
    only onto or other others otherwise our ours ourselves out over own per perhaps please put
    rather same see seem seems several she should since so some someone something sometimes still
    such take than that the their theirs them themselves then there therefore these they this
    those though three through thus to together too toward towards two under until up upon us very
    via was we well were what whatever when where whether which while who whole whom whose why
    will with within without would yet you your yours yourself
    """.split()  # noqa: SIM905
)
