"""What a pickle's globals are known to be: on the allow list, a way to reach the system, or merely unlisted.

The allow list names what frameworks write for tensors, containers and stock layers. It is no proof of anything, and
no list of the ways to reach the system is complete: that is why an unlisted global is reported too.
"""

import re
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

Reach = Literal["process", "file", "network", "eval"]
Standing = Reach | Literal["allowed", "unlisted"]

# In these lists `*` stays within one name, `**` is any run of names, and `{a,b}` is either. A pickle may name an
# attribute of a global (`torch.serialization.os.system`), so the allow list gives no whole package.
# `_reconstruct_fake_tensor` is left out on purpose: it hands the sizes in its argument to sympy, which evaluates them.
ALLOWED = """
    builtins.{bool,bytearray,bytes,complex,dict,float,frozenset,int,list,object,range,set,slice,str,tuple}
    builtins.Ellipsis  collections.User{Dict,List,String}
    _codecs.encode  _io.BytesIO  argparse.Namespace  array.{array,_array_reconstructor}  types.SimpleNamespace
    collections.{Counter,OrderedDict,defaultdict,deque}  copyreg.{_reconstructor,__newobj__,__newobj_ex__}
    datetime.{date,datetime,time,timedelta,timezone}  decimal.Decimal  fractions.Fraction  uuid.UUID
    pathlib.{,_local.}{,Pure}{,Posix,Windows}Path  random.Random  re._compile

    numpy.{dtype,ndarray,matrix,recarray,record,bool,bool_,str_,bytes_,object_}  numpy.dtypes.*DType
    numpy.{int,uint,float,complex}{8,16,32,64,128}  numpy.matrixlib.defmatrix.matrix
    numpy.{core,_core}.{multiarray._reconstruct,multiarray.scalar,numeric._frombuffer}
    numpy.ma.{,core.}{MaskedArray,_mareconstruct}  numpy.random.{,_pickle.}__{bit_generator,generator,randomstate}_ctor
    numpy.random.{_mt19937.MT19937,_pcg64.PCG64,bit_generator.SeedSequence,bit_generator.__pyx_unpickle_SeedSequence}
    scipy.sparse.{,_}{bsr,coo,csc,csr,dia}.{bsr,coo,csc,csr,dia}_{array,matrix}
    {,sklearn.externals.}joblib.numpy_pickle{,_compat}.{NumpyArrayWrapper,NDArrayWrapper,ZNDArrayWrapper}
    sklearn.{calibration,discriminant_analysis,dummy,isotonic,multiclass,multioutput,naive_bayes,pipeline}.[A-Z]*
    sklearn.{cluster,compose,decomposition,ensemble,feature_extraction,feature_selection,gaussian_process}.{,*.}[A-Z]*
    sklearn.{impute,linear_model,mixture,model_selection,neighbors,neural_network,preprocessing,svm,tree}.{,*.}[A-Z]*
    sklearn.{_loss,cluster._hdbscan,ensemble._hist_gradient_boosting,linear_model._glm}.*.[A-Z]*
    sklearn.{covariance,cross_decomposition,manifold,semi_supervised}.*.[A-Z]*  sklearn.utils._bunch.Bunch
    sklearn.{kernel_approximation,kernel_ridge,random_projection,metrics._dist_metrics}.[A-Z]*
    sklearn.{calibration,gaussian_process._gpc}._[A-Z]*  sklearn.ensemble._hist_gradient_boosting.binning._BinMapper
    sklearn.{neighbors._kd_tree,neighbors._ball_tree,metrics._dist_metrics}.newObj  sklearn.metrics._scorer._*Scorer
    sklearn.metrics._{classification,ranking,regression}.*_{score,error,loss}
    sklearn.feature_selection._univariate_selection.{chi2,f_classif,f_regression}
    {,sklearn._loss.}_loss.{,__pyx_unpickle_}Cy*

    torch.{Size,Tensor,ScriptObject,device,dtype,torch_version.TorchVersion,_C.Generator}
    torch.{,cuda.,storage.}[A-Z_]*Storage
    torch.{,cuda.}{,sparse.}[A-Z]*Tensor  torch.storage._load_from_bytes  torch.serialization._get_layout
    torch.{bool,bfloat16,float8_*,float4_*,bits[0-9]*}  torch.{int,uint,qint,quint,float,complex}[0-9]*
    torch.per_{tensor,channel}_{affine,symmetric,affine_float_qparams}
    torch.{strided,contiguous_format,channels_last,channels_last_3d,preserve_format}
    torch._utils._rebuild_*  torch.{_tensor,tensor}._rebuild_from_type{,_v2}  torch.nn.parameter.[A-Z]*
    torch.jit._pickle.{build_*,restore_type_tag}  torch.jit._script.unpackage_script_module
    torch.nn.modules.*.[A-Z]*  torch.nn.backends.thnn._get_thnn_function_backend
    torch.nn.functional.{relu,gelu,silu}  torch._C._nn.gelu  torch.nn.parallel.data_parallel.DataParallel
    torch.{,ao.}nn.{,intrinsic.}{,quantized.,qat.}{,dynamic.}modules.{,*.}[A-Z]*
    torch.optim.{ada*,asgd,lbfgs,lr_scheduler,nadam,radam,rmsprop,rprop,sgd,sparse_adam}.[A-Z]*
    torch.distributed.checkpoint.{metadata.[A-Z]*,metadata._MEM_FORMAT_ENCODING,filesystem._StorageInfo}

    transformers.training_args{,_seq2seq}.{,Seq2Seq}TrainingArguments  transformers.trainer_pt_utils.AcceleratorConfig
    transformers.training_args.{OptimizerNames,ParallelMode}  transformers.debug_utils.DebugOption
    transformers.trainer_utils.{*Strategy,SchedulerType,FSDPOption,ShardedDDPOption}
    transformers.generation.configuration_utils.GenerationConfig  trl.trainer.*_config.[A-Z]*Config
    transformers.{,integrations.}deepspeed.Hf{,Trainer}DeepSpeedConfig  accelerate.utils.deepspeed.HfDeepSpeedConfig
    accelerate.state.{Partial,Accelerator}State  accelerate.parallelism_config.ParallelismConfig
    accelerate.utils.dataclasses.{[A-Z]*Type,[A-Z]*Plugin,[A-Z]*Kwargs,DynamoBackend}
    sentence_transformers.training_args.{SentenceTransformerTrainingArguments,*BatchSamplers}
    {pytorch_lightning,lightning.pytorch}.{utilities.parsing.AttributeDict,trainer.states.{RunningStage,TrainerFn}}
    {pytorch_lightning,lightning.pytorch}.callbacks.{model_checkpoint.ModelCheckpoint,early_stopping.EarlyStopping}
    {lightning_fabric,lightning.fabric}.utilities.data.AttributeDict
"""

_OS = "{os,posix,nt}"
SYSTEM_CALLS: dict[Reach, str] = {
    "process": f"""
        {_OS}.{{system,popen*,exec[lv]*,spawn*,posix_spawn*,fork*,kill*,startfile,abort,_exit,putenv,setuid}}
        subprocess.{{Popen,run,call,check_call,check_output,getoutput,getstatusoutput}}  pty.spawn  platform.popen
        ctypes.{{CDLL,PyDLL,WinDLL,cdll}}{{,.**}}  asyncio.{{,subprocess.}}create_subprocess_*  sys.exit
        builtins.{{exit,quit}}  torch.utils.collect_env.run*  numpy.distutils.exec_command.*  uuid._get_command_stdout
        _{{aix,osx}}_support._read_*  pydoc.{{pipe,tempfile}}{{,_}}pager
    """,
    "file": f"""
        {_OS}.{{open,fdopen,read,write,remove*,unlink,rmdir,rename*,replace,mkdir,makedirs,chmod,chown,chdir}}
        {_OS}.{{link,symlink,truncate,listdir,scandir,walk}}  builtins.{{open,file}}  {{io,_io}}.{{open*,FileIO}}
        shutil.{{copy*,move,rmtree,unpack_archive}}  pathlib.**.{{open,read_*,write_*,unlink,rename,touch,chmod}}
        {{codecs,gzip,bz2,lzma}}.{{open,*File}}  logging.FileHandler  logging.handlers.*FileHandler  linecache.getline*
        numpy.{{,**.}}{{save,savez*,savetxt,loadtxt,genfromtxt,fromfile,open_memmap,tofile,DataSource}}
        torch.{{,serialization.}}save  torch.{{,**.}}from_file  torch.serialization._open_*  joblib.{{,*.}}dump
        pandas.{{,**.}}{{read_*,to_csv,to_pickle}}  argparse.FileType  _pyio.{{open,FileIO}}
        tempfile.{{mk*temp,*Temporary*}}  tarfile.{{open,TarFile}}  zipfile.ZipFile
    """,
    "network": """
        socket.{socket,create_connection,create_server,gethostby*,getaddrinfo}  urllib{,2}.{,request.}url{open,retrieve}
        requests.{,api.}{get,post,put,request}  logging.handlers.{Socket,Datagram,HTTP,SMTP,SysLog}Handler
        urllib.request.*URLopener  torch.hub.**  torch.utils.model_zoo.**  sklearn.datasets.{,*.}fetch_*
    """,
    "eval": """
        builtins.{eval,exec,execfile,compile,apply,breakpoint,__import__,getattr,setattr,delattr,globals,locals,vars}
        {operator,_operator}.{attrgetter,methodcaller}  importlib.import_module  pkgutil.resolve_name  sys.modules{,.**}
        {pickle,_pickle,cPickle,marshal}.{load,loads,_load,_loads,Unpickler,_Unpickler}  types.{Code,Function}Type
        {dill,cloudpickle,joblib}.{,**.}{load,loads,_eval_repr,_create_code,_create_function,_import_module,_get_attr}
        cloudpickle.**.{_make_function,_make_skel_func,_builtin_type,subimport}  yaml.{load,unsafe_load,full_load}
        numpy.{,**.}{load,runstring,myeval}  torch.{,serialization.,jit.,jit._serialization.,export.}load
        torch.{ops,classes}.load_library  torch.utils.cpp_extension.**  torch.fx.graph_module.reduce_*graph_module
        sympy.{,**.}{sympify,parse_expr,lambdify}  pandas.{,**.}eval  logging.config.*  site.{addsitedir,addpackage}
        *.{,**.}__{builtins,globals,subclasses,getattribute,import,code,loader}__{,.**}
    """,
}
"""These count under any module that has imported them, too."""

SYSTEM_MODULES: dict[Reach, str] = {
    "process": """
        subprocess _posixsubprocess popen2 pty pipes multiprocessing ctypes _ctypes cffi signal webbrowser
        pip ensurepip venv distutils setuptools pexpect psutil asyncio
    """,
    "file": "shutil tempfile fileinput zipfile tarfile shelve dbm dbhash winreg sqlite3 mmap",
    "network": """
        socket _socket socketserver ssl http.client http.server urllib.request urllib3 requests httpx
        aiohttp ftplib smtplib imaplib poplib telnetlib xmlrpc paramiko boto3
    """,
    "eval": "importlib imp zipimport runpy codeop pdb bdb timeit cProfile doctest pydoc idlelib lib2to3",
}
"""Anything in these counts. Names that a project may well give its own package, such as `code`, are left out."""

_COMMON_NAMES = "code.{Interactive*,interact}{,.**} {profile,trace}.{run,runctx,Profile.*,Trace.*}"
_TOKENS = {"**": r"[\w.]+", "*": r"\w*", ".": r"\.", "{": "(?:", ",": "|", "}": ")"}


def _any_of(patterns: str) -> str:
    alternatives = (re.sub(r"\*\*|[*.{,}]", lambda token: _TOKENS[token[0]], one) for one in patterns.split())
    return f"(?:{'|'.join(alternatives)})"


_IS_ALLOWED = _any_of(ALLOWED)
_REACHES = {
    reach: rf"(?s)(?:.*\.)?{_any_of(calls)}(?:\.__call__)*|{_any_of(SYSTEM_MODULES[reach])}\..*"
    + (f"|{_any_of(_COMMON_NAMES)}" if reach == "eval" else "")
    for reach, calls in SYSTEM_CALLS.items()
}
"""Compiled on first use, which takes longer than most imports."""
_LONGEST_NAME = 500
"""No real name is longer, and matching takes more than linear time."""


def standing(name: str, also_allowed: Iterable[str] = ()) -> Standing:
    """Of a global as the table `imports` spells it. `also_allowed` are a policy's globs, and have the last word."""
    modern = as_in_python_3(name)
    if name.startswith("__torch__."):  # a class of the archive's own TorchScript code, which Python never imports
        return "allowed"
    if any(fnmatchcase(spelling, glob) for glob in also_allowed for spelling in (name, modern)):
        return "allowed"
    if len(name) > _LONGEST_NAME:
        return "eval"
    for reach, pattern in _REACHES.items():
        if re.fullmatch(pattern, modern):
            return reach
    return "allowed" if re.fullmatch(_IS_ALLOWED, modern) else "unlisted"


def as_in_python_3(name: str) -> str:
    """By the tables that `pickle` itself goes by."""
    module, dot, rest = name.partition(".")
    if renamed := NAME_MAPPING.get((module, rest)):
        return ".".join(renamed)
    return IMPORT_MAPPING.get(module, module) + dot + rest
