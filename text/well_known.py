"""Which languages the stock identifier and a crawl's headers can be trusted with."""

from collections.abc import Collection

# The stock identifier knows these, and on the web each far outnumbers what is mistaken for it.
_WELL_KNOWN = (
    "af am ar az be bg bn ca cs cy da de el en eo es et eu fa fi fr ga gu he hi hr hu hy id is "
    "it ja ka kk km kn ko lo lt lv mk ml mn mr ms mt my nb ne nl no pa pl pt ro ru si sk sl sq "
    "sr sv sw ta te th tl tr uk ur vi zh"
)
# The others that CLD2 knows, which is what labels Common Crawl's pages.
_ALSO_IN_HEADERS = (
    "aa ab ak as ay ba bho bi bo br bs ceb chr co crs dv dz fj fo fy gd gl gn gv ha haw hmn ht "
    "ia ie ig ik iu jv kha kl ks ku ky la lb lg lif ln mfe mg mi na nn nr nso ny oc om or ps qu "
    "rm rn rw sa sco sd sg sm sn so ss st su syr tg ti tk tlh tn to ts tt ug uz ve vo war wo xh "
    "yi yo za zu"
)
WELL_KNOWN = frozenset(_WELL_KNOWN.split())
IN_HEADERS = WELL_KNOWN.union(_ALSO_IN_HEADERS.split())
# The stock identifier cannot keep the members of one of these apart.
_LOOK_ALIKES = {"bs", "cnr", "hr", "sr"}, {"id", "ms"}


def doubted_among(languages: Collection[str]) -> frozenset[str]:
    """Return those of a job's languages for which the stock identifier is not enough."""
    together = (family.intersection(languages) for family in _LOOK_ALIKES)
    confused = (members for members in together if len(members) > 1)
    return frozenset(languages).difference(WELL_KNOWN).union(*confused)
